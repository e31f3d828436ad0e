"""Finding or making the dataset and the examples that an experiment's runs point at."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid5

from langsmith.schemas import ExampleCreate
from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError

from evalbench.connectors.langsmith import payloads
from evalbench.connectors.langsmith.client import LangSmith
from evalbench.core.cases import Cases
from evalbench.core.identity import occurrences
from evalbench.errors import ServiceError

_BATCH = 100
_MOST_DELETIONS = 10
# The SDK on Colab has the older name, and drops a field that it does not know.
_OUTPUTS = "reference_outputs" if "reference_outputs" in ExampleCreate.model_fields else "outputs"


def source_dataset(service: LangSmith, example_ids: list[str]) -> Any:
    """The dataset that these examples were loaded from."""
    client = service.client
    first = next(iter(client.list_examples(example_ids=example_ids[:1])), None)
    if first is None:
        raise ServiceError("The examples that this data came from are gone. Name a new dataset with dataset=.")
    return client.read_dataset(dataset_id=first.dataset_id)


def named_dataset(service: LangSmith, name: str) -> Any:
    client = service.client
    with suppress(LangSmithNotFoundError):
        return service.patiently(lambda: client.read_dataset(dataset_name=name))
    with suppress(LangSmithConflictError):
        return client.create_dataset(name, description="Cases from evalbench.")
    return client.read_dataset(dataset_name=name)


def latest_version(service: LangSmith, dataset_id: UUID) -> str:
    version = service.patiently(lambda: service.client.read_dataset_version(dataset_id=dataset_id, tag="latest"))
    return version.as_of.isoformat()


def ensure_examples(service: LangSmith, dataset_id: UUID, cases: Cases) -> list[str]:
    """Each case's example id, which follows from its content. What is there already is never changed."""
    examples = [payloads.example(cases, case) for case in range(len(cases))]
    contents = [payloads.fingerprint(example) for example in examples]
    # A deleted example's id stays taken, so each case has a few to fall back on.
    names = [f"{content} {earlier}" for content, earlier in zip(contents, occurrences(contents), strict=True)]

    def ids_of(case: int) -> Iterator[str]:
        return (str(uuid5(dataset_id, f"{names[case]} {attempt}")) for attempt in range(_MOST_DELETIONS))

    def create(batch: dict[int, str]) -> bool:
        with suppress(LangSmithConflictError):
            new = [_for_upload(examples[case], id) for case, id in batch.items()]
            service.patiently(lambda: service.client.create_examples(dataset_id=dataset_id, examples=new))
            existing.update(batch.values())
            return True
        # A conflict may only mean that an earlier attempt got through.
        existing.update(_listed(service, dataset_id, list(batch.values())))
        return existing.issuperset(batch.values())

    existing = _listed(service, dataset_id, None)
    missing = [case for case in range(len(cases)) if existing.isdisjoint(ids_of(case))]
    for start in range(0, len(missing), _BATCH):
        batch = {case: next(ids_of(case)) for case in missing[start : start + _BATCH]}
        for case in () if create(batch) else batch:
            if not any(id in existing or create({case: id}) for id in ids_of(case)):
                raise ServiceError("It refuses this dataset's examples as duplicates. Name another with dataset=.")
    return [next(id for id in ids_of(case) if id in existing) for case in range(len(cases))]


def _for_upload(example: payloads.Payload, id: str) -> payloads.Payload:
    return {"id": id, "inputs": example["inputs"], _OUTPUTS: example.get("outputs")}


def _listed(service: LangSmith, dataset_id: UUID, ids: list[str] | None) -> set[str]:
    return service.patiently(lambda: {str(one.id) for one in service.client.list_examples(dataset_id, example_ids=ids)})
