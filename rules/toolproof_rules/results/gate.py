"""The quick test of whether encoded JSON holds any key that a closer reading would act on.

It also fits JSON inside a string, and Python's way of printing it.
"""

from toolproof_rules.scan import PatternSet

_QUOTE = r"""\\*["']"""
_SPACE = r"(?:\s|\\+[nrt])*"
_IS = rf"(?:{_QUOTE})?{_SPACE}(?::|=>){_SPACE}"
_START = rf"(?:{_QUOTE}|[{{,]{_SPACE})"

_TELLING = (
    # An error's own keys, with a value that is not null, false or 0.
    rf"(?:err(?:or)?|fail|exception|invalid|rejected|unprocessed|requested|{_START}fault)[\w-]*"
    rf"{_IS}[^nf0\s\\]",
    rf"(?:err(?:or)?|exception|invalid)[\w-]*{_IS}\\+[\"']",
    rf"(?:ok|success(?:ful)?|succeeded){_IS}(?:{_QUOTE})?false|queued{_IS}true",
    rf"(?:code|status|ret){_IS}(?:{_QUOTE})?(?:-|[345]\d\d\b|20[27]\b)|(?:exit|return)\w*{_IS}[1-9]",
    rf"(?:msg|message|reason|detail){_IS}[^n]",
    rf"(?:stat(?:us|e)?|result|outcome|type|object){_IS}{_QUOTE}(?:err|fail|not_f|unauth|forbid"
    r"|request_d|invalid|over_q|rate_l|permission|partial|accepted|queued|enqueued|pending"
    r"|processing|in_prog|submitted|scheduled|running|失败|\\+u5931)",
    # Text that is itself a result.
    rf"type{_IS}{_QUOTE}(?:text|output_text)|{_START}(?:result|output|response|body){_IS}{_QUOTE}",
)

TELLING_KEYS = PatternSet([f"(?i:{'|'.join(_TELLING)})"])
