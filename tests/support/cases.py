"""Small data and experiments that many tests share."""

import evalbench as eb

SMALL_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def questions(count):
    return [{"question": f"q{number}", "expected": f"q{number}"} for number in range(count)]


def echo(question):
    return question


def bbh(public_data, task):
    """Recorded answers to one BIG-Bench Hard task: asked directly, and with chain of thought."""
    direct, cot = (eb.load(public_data / "bbh" / style / f"{task}.json") for style in ("direct", "cot"))
    return direct.rename(columns={"prediction": "direct"}).assign(cot=cot["prediction"])


def bbh_variants():
    def final_answer(cot):
        _, phrase, answer = cot.rpartition("the answer is ")
        return answer.strip().removesuffix(".") if phrase else None

    return {"direct": eb.recorded("direct"), "cot": final_answer}
