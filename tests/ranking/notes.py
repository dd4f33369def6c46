"""Short ways to write memories and to read a recall's answer."""

NOW = "2024-05-15T12:00:00Z"


def note(content, day="2024-01-10", **fields):
    return {"content": content, "timestamp": f"{day}T09:00:00Z", **fields}


def dialogue(*contents, name="chat", speakers=("Ana", "Ben"), **fields):
    return [
        note(content, conversation=name, speaker=speakers[at % len(speakers)], **fields)
        for at, content in enumerate(contents)
    ]


def scores(answer):
    return {result["id"]: result["score"] for result in answer["results"]}


def parts(answer, id_):
    return next(result["explain"] for result in answer["results"] if result["id"] == id_)
