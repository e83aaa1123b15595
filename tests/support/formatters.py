"""What formatters make of a JSON file's text."""

import json


def _whole(text):
    return int(float(text)) if float(text).is_integer() and abs(float(text)) < 1e17 else float(text)


def like_jq(text, **layout):
    """jq 1.6 and JavaScript hold every number as a float."""
    return (
        json.dumps(json.loads(text, parse_float=_whole, parse_int=_whole), ensure_ascii=False, **layout)
        + "\n"
    )


FORMATTERS = {
    "pretty-format-json": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n",
    "sorted, in our indent": lambda text: json.dumps(json.loads(text), indent=1, sort_keys=True) + "\n",
    "jq -S": lambda text: like_jq(text, indent=2, sort_keys=True),
    "JSON.stringify, in our indent": lambda text: like_jq(text, indent=1),
    "one line": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "tabs": lambda text: json.dumps(json.loads(text), indent="\t"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
}


def reformat(folder, formatter):
    """Rewrite each JSON file under a folder."""
    for path in folder.rglob("*.json"):
        path.write_bytes(FORMATTERS[formatter](path.read_text(encoding="utf-8")).encode())
