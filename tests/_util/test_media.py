import io
import json
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.protocols import picture


def parts(request):
    return [part.get("text") or part["image_url"]["url"] for part in request.body["messages"][-1]["content"]]


@pytest.fixture
def look(server):
    server.respond = lambda request: "a cat"
    return eb.Prompt("What is {{ image }}?", model=server.model())


def test_a_path_bytes_a_data_url_and_a_pil_image_are_one_case_and_one_request(server, look):
    (path := Path("misnamed.png")).write_bytes(data := picture(format="JPEG"))
    images = [eb.Media(path), eb.Media(data), eb.Media(eb.Media(data).as_url()), Image.open(path)]
    assert len({eb.run([{"image": image}], look).df["case"][0] for image in images}) == 1
    [request] = server.seen
    assert parts(request) == ["What is ", f"data:image/jpeg;base64,{images[0].base64()}", "?"]


def test_a_url_is_passed_on_and_never_fetched(server, look):
    eb.run([{"image": eb.Media(f"{server.root}/cat.png")}], look)
    assert [parts(request)[1] for request in server.seen] == [f"{server.root}/cat.png"]
    assert eb.last().df["image"][0].url == f"{server.root}/cat.png"


def test_lists_loops_and_filters_keep_media_in_its_place(server, look):
    images = [eb.Media(picture(seed)) for seed in range(2)]
    look.replace(template="{% for one in image %}{{ loop.index ~ one | upper }}{% endfor %}")(image=images)
    assert parts(server.seen[0]) == ["1", images[0].as_url(), "2", images[1].as_url()]


def test_functions_get_pil_images_as_they_gave_them_also_after_reopening():
    def rotate(image):
        image.putpixel((0, 0), (1, 2, 3))
        return image.rotate(90)

    data = pd.DataFrame({"image": [Image.open(io.BytesIO(picture(seed))) for seed in range(2)]})
    exp = eb.run(data, rotate)
    assert eb.last() == exp == eb.read_parquet(exp.to_parquet("a.parquet"))
    df = eb.last().score(same=lambda image, output: image.tobytes() == output.rotate(-90).tobytes()).df
    assert df["same"].tolist() == [False, False]
    assert df["image"][1].tobytes() == data["image"][1].tobytes()
    assert df["output"][0].rotate(-90).getpixel((0, 0)) == (1, 2, 3)
    assert eb.run(exp.cases(), rotate, resume=True).id == exp.id


def test_a_hugging_face_image_column_is_sent_as_its_files(server, look):
    import datasets

    files = [picture(seed, format="JPEG") for seed in range(2)]
    features = datasets.Features(
        {"image": datasets.Image(), "tags": datasets.List(datasets.ClassLabel(names=["a", "b"]))}
    )
    rows = {"image": [{"bytes": file, "path": None} for file in files], "tags": [[1, 0], []]}
    dataset = datasets.Dataset.from_dict(rows, features)
    for source in (dataset, dataset.to_iterable_dataset()):
        data = eb.load(source)
        assert (data["image"][0].size, data["tags"].tolist()) == ((8, 8), [["b", "a"], []])
        eb.run(data, look, concurrency=1)
    assert [parts(request)[1] for request in server.seen] == [eb.Media(file).as_url() for file in files]


def test_a_datasets_pdfs_and_nested_files_need_no_decoder():
    import datasets

    pdf = b"%PDF-1.4 invoice"
    sound = b"RIFF\0\0\0\0WAVEfmt "
    Path("a.pdf").write_bytes(pdf)
    stored = {"bytes": pdf, "path": None}
    rows = {
        "pdf": [stored, {"bytes": None, "path": "a.pdf"}, None],
        "annexes": [[stored], [], None],
        "call": [{"sound": {"bytes": sound, "path": None}}] * 3,
    }
    features = {"pdf": datasets.Pdf(), "annexes": datasets.List(datasets.Pdf()), "call": {"sound": datasets.Audio()}}
    dataset = datasets.Dataset.from_dict(rows).cast(datasets.Features(features))
    for source in (dataset, dataset.to_iterable_dataset()):
        assert eb.load(source).to_dict("list") == {
            "pdf": [eb.Media(pdf), eb.Media(pdf), None],
            "annexes": [[eb.Media(pdf)], [], None],
            "call": [{"sound": eb.Media(sound)}] * 3,
        }


def test_a_judge_sees_media_between_its_tags(server):
    server.respond = lambda request: json.dumps({"answer": "yes"})
    judge = eb.scorers.judge("Is it a cat?", model=server.model())
    for _ in range(2):
        assert eb.run([{"n": 1}], lambda: eb.Media(picture()), judge).df["judge"][0]
    [request] = server.seen
    opening, image, closing = parts(request)
    assert (opening[:8], image, closing[:10]) == ("<output-", eb.Media(picture()).as_url(), "\n</output-")


def test_an_image_is_saved_once_for_all_variants_and_read_only_when_needed(server, look):
    data = [{"image": eb.Media(picture(seed, 300))} for seed in range(10)]
    exp = eb.run(data, eb.grid(look, temperature=[0, 0.5, 1]))
    size = sum(len(row["image"].data) for row in data)
    assert exp.to_parquet("a.parquet").stat().st_size < 1.2 * size
    assert eb.last().spans["input"][0][0].parts[1].data == data[0]["image"].data
    assert Path("store/evalbench.db").stat().st_size < 1.2 * size


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.png", "Cannot read .*missing.png"),
        (b"version https://git-lfs", "not an image.*git-lfs"),
        (7, "not int"),
    ],
)
def test_what_is_no_media_is_refused(source, message):
    with pytest.raises(UsageError, match=message):
        eb.Media(source)


@pytest.mark.parametrize(("mode", "pixels"), [("F", (0.2, 0.9)), ("I", (300, 5000)), ("I;16", (300, 5000))])
def test_deep_pixels_are_kept_and_sent_as_a_png(server, look, mode, pixels):
    images = [Image.new(mode, (2, 1), pixel) for pixel in pixels]
    images[0].putpixel((1, 0), pixels[1])
    eb.run([{"image": image} for image in images], {"look": look, "read": lambda image: image.getpixel((0, 0))})
    assert eb.last().df.query("variant == 'read'")["output"].tolist() == pytest.approx(pixels)
    sent = {eb.Media(parts(request)[1]) for request in server.seen}
    assert {one.mime_type for one in sent} == {"image/png"}
    assert {one.to_pil().getpixel((0, 0)) for one in sent} == ({51, 229} if mode == "F" else {15, 255})


@pytest.mark.parametrize(
    "image", [Image.new("HSV", (2, 2)), eb.Media(picture(format="BMP")), eb.Media(picture(format="TIFF"))]
)
def test_other_formats_are_sent_as_a_png(server, look, image):
    eb.run([{"image": image}], look)
    assert parts(server.seen[0])[1].startswith("data:image/png;")


def test_a_turned_photo_reaches_a_task_as_datasets_or_pil_show_it():
    import datasets

    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (2, 4)).save(file := io.BytesIO(), "JPEG", exif=exif)
    features = datasets.Features({"image": datasets.Image()})
    dataset = datasets.Dataset.from_dict({"image": [{"bytes": file.getvalue(), "path": None}]}, features)
    for data in (dataset, [{"image": Image.open(file)}]):
        assert eb.run(data, lambda image: image.size).df["output"][0] == data[0]["image"].size
    assert eb.Media(eb.load(dataset)["image"][0]).data == file.getvalue()


def test_what_a_protocol_cannot_send_is_refused_before_any_call(server):
    rows = [{"sound": "none"}] * 30 + [{"sound": eb.Media(b"RIFF\0\0\0\0WAVEfmt ")}]
    with pytest.raises(eb.errors.SetupError, match="no sound"):
        eb.run(rows, eb.Prompt("{{ sound }}", model=server.model(api="messages")))
    with pytest.raises(UsageError, match="column 'sound'"):
        eb.run([{"sound": {"bytes": b"RIFF", "path": None}}], eb.Prompt("{{ sound }}", model=server.model()))
    assert not server.seen


def test_only_exact_compares_images():
    rows = [{"expected": eb.Media(picture(seed)), "n": seed} for seed in range(2)]
    df = eb.run(rows, lambda: eb.Media(picture(0)), [eb.scorers.exact(), eb.scorers.levenshtein()]).df
    assert df[["exact", "levenshtein"]].values.tolist() == [[True, 0], [False, 0]]
