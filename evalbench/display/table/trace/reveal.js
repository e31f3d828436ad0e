const CONTEXT_PIXELS = 56;

/** Marks and opens places in timelines and conversations, and scrolls them level. The last one gets the focus. */
export function reveal(places) {
  for (const marked of places[0]?.getRootNode().querySelectorAll(".revealed") ?? [])
    marked.classList.remove("revealed");
  for (const place of places) {
    place.dispatchEvent(new Event("reveal")); // A timeline unfolds.
    place.classList.add("revealed");
    for (let fold = place.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    const pane = place.closest(".chat, .spans");
    if (pane) pane.scrollTop += place.getBoundingClientRect().top - pane.getBoundingClientRect().top - CONTEXT_PIXELS;
  }
  const last = places.at(-1);
  (last?.closest(".chat, .spans") ?? last)?.scrollIntoView({ block: "nearest" });
  (last?.querySelector(":scope > summary") ?? last?.closest(".chat"))?.focus({ preventScroll: true });
}
