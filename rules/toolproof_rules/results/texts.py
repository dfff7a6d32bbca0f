"""Text that opens as an error, as against text that is about errors."""

from toolproof_rules.lazy import LazyPattern
from toolproof_rules.messages import REASON_PHRASES
from toolproof_rules.scan import PatternSet, to_utf8

_HEAD = 400
# A tool's whole answer in a sentence or two. Longer text is content, unless it opens unmistakably.
_SHORT = 300


def _any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_LEAD_IN = r"(?:\s|\x1b\[[0-9;]*m|\*\*|[❌⚠️🚫✗✖×]){0,12}+"
# "Error handling" opens a document, and "Error reading file" an error.
_DOING = (
    r"(?!(?:handling|reporting|logging|tracking|monitoring|correcting|checking|messaging)\b"
    r"(?! (?:request|tool)))[a-z]+ing"
)

_TRACEBACKS = _any_of(
    r"(?:\+ Exception Group )?Traceback \(most recent call last\)",
    r'Exception in thread "',
    r"panic: |thread '[\w-]+' panicked",
)
_ERRORS = _any_of(
    # "error: string;" is a line of code.
    r"(?!error: [^\n]{0,40}[;,{]\n)\[?(?:Error|ERROR|error|fatal|FATAL|Exception)\** ?[:：!]",
    r"(?:Error|ERROR)(?:\.?\s*\Z| - | ?[(\[][\w -]{1,30}[)\]]:)",
    r"(?:Error|ERROR) (?:code:? )?-?\d+(?: \(\w+\))? ?(?::|- )",
    rf"Error (?:{_DOING}|while|when|during|occurred|from|response|in tool)\b[^\n]{{0,200}}?:",
    r"An? (?:unexpected |internal |unknown )?(?:error|exception) (?:has )?occurred"
    r"(?:[:.!]|\Z| while| when| during| \()",
    r"(?:There was|I encountered|Encountered) an error (?:while )?"
    r"(?:trying|calling|executing|running|processing)",
    r"(?:MCP|API|HTTP|RPC|rpc|JSON-RPC|Tool|Unexpected|Internal|Execution) [Ee]rror(?::| \(?-?\d)",
    r"(?:Input v|V)alidation [Ee]rror:|\d+ validation errors?(?: for |:)",
    r"Tool (?:\S+ )?(?:execution |call )?failed",
    r"<(?:tool_use_)?error>|(?:<\?xml[^>]*>\s*)?<Error(?:Response)?[ >]",
    r"Array\s*\(\s*\[errors?\] =>",
    r"npm (?:ERR!|error)",
    r"(?:错误|异常|出错|失败)(?:信息)?[:：]",
)
_EXCEPTIONS = _any_of(
    r"\[?(?:Uncaught |Unhandled )?(?:[a-z_]\w{0,30}+\.){0,8}+[A-Z]\w{1,60}+"
    r"""(?:(?<=Error)|(?<=Exception))(?:: |\(['"]| \[\w+\]:)""",
    r"Failed to [a-z]+ [^\n]{0,200}?: ",
)
_UNMISTAKABLE = LazyPattern(
    _LEAD_IN
    + _any_of(
        f"(?P<traceback>{_TRACEBACKS})",
        _ERRORS,
        f"(?P<exception>{_EXCEPTIONS})",
        r"(?P<page>(?:<\?xml[^>]*>\s*)?<(?i:!doctype html|html)\b)",
    )
)

_VERBS = (
    "connect|open|read|write|find|locate|load|fetch|retrieve|get|parse|access|resolve|create|update"
    "|delete|send|process|execute|complete|authenticate|save|cancel|modify|download|upload"
)
_SUBJECTS = (
    "request|call|command|operation|fetch|query|search|connection|authentication|authorization"
    "|login|upload|download|validation|execution|lookup|update|write|insert|send|navigation"
)
_REFUSALS = (
    "unauthori[sz]ed|not authenticated|forbidden|(?:permission|access) denied|too many requests"
    "|(?:api )?rate limit(?:ed| exceeded| reached)|internal server error|service unavailable"
    "|bad (?:request|gateway)|connection (?:refused|reset by peer)|not found"
)
_SHELL_ERRORS = "no such file or directory|command not found|permission denied"
_SHORT_ERROR = LazyPattern(
    _LEAD_IN
    + _any_of(
        rf"Failed to [a-z]|Error {_DOING} ",
        # "Could not find any" is an empty result.
        rf"(?:Unable to|Could not|Couldn't|Cannot|Can't) (?:{_VERBS})\b(?! (?:any|enough|over)\b)",
        rf"(?i:(?:the )?(?:\w+ )?(?:{_SUBJECTS}) (?:has )?(?:failed|timed out))"
        r"(?:[:.!,]|\Z| (?:with|after|for|due|because|\())",
        r"(?i:timeout|timed out)(?:\.?\Z| (?:waiting|after|while|exceeded|of \d|\d+ms exceeded))",
        rf"(?:HTTP(?:/[\d.]+)? )?[45]\d\d:? (?i:{REASON_PHRASES})|HTTP [45]\d\d(?::|\Z)",
        r"(?:40[0134]|429|50[0234]) (?:Request|Service|Invalid|Rate) |upstream connect error",
        rf"(?i:{_REFUSALS})(?:[:.,!]|\Z| for| \()",
        r"(?:Invalid|Missing required) "
        r"(?i:api key|argument|param|input|token|credential|field|request|json|value)",
        r"Invalid (?:\w+ ){0,2}(?:format|id|type)\b",
        r"Unknown tool|\S+ is not a valid tool",
        # A plural, as in "Threats not found", is an empty result too.
        r"(?:Sorry, \w+|[A-Z][a-z]+(?<![a-rt-z]s)) (?:[^\s:]+ ){0,4}(?:not found|does not exist)"
        r"(?:\.?\Z|: )",
        rf"[\w./()-]+:(?: line)? ?\d*:? [^\n]*(?i:{_SHELL_ERRORS})(?:\Z|:| \()",
        r"curl: \(\d+\)|gh: .*\((?i:http) [45]\d\d\)|(?:\w+ )?error code -?\d+:",
        r"\[Errno -?\d+\]|E(?:NOENT|ACCES|PERM|ISDIR|NOTDIR|EXIST|CONN[A-Z]+|TIMEDOUT):",
    )
)
_CLAUSE = r"[^\n:：，。]"
_SHORT_ERROR_IN_CHINESE = LazyPattern(
    rf"{_CLAUSE}{{0,24}}?"
    + _any_of(
        "(?:请求|调用|执行|操作|查询|获取|读取|写入|创建|更新|删除|发送|上传|下载|连接|登录|认证"
        f"|鉴权|解析|保存|搜索|提交){_CLAUSE}{{0,8}}?(?:失败|出错|超时)",
        f"(?:文件|用户|订单|记录|资源|目录|路径){_CLAUSE}{{0,24}}?不存在",
        "参数错误|权限不足|系统繁忙",
    )
    + r"(?:[:：，,。！!]|\Z)"
)
# "Done! Total rows: 30, updated: 16, failed: 14"
_SOME_FAILED = LazyPattern(
    r"(?i)(?=.*\b(?:imported|inserted|created|updated|uploaded|sent)\b)"
    r"(?!.*\b(?:tests?|passed|jobs?)\b).*(?:\bfailed: ?[1-9]|[,;] [1-9]\d* failed\b)"
)

_LOG_LINE = LazyPattern(
    r"(?m)^\W{0,2}(?:(?:INFO|DEBUG|WARN|WARNING|TRACE|NOTICE)\b|\d{4}-\d\d-\d\d[T ]\d\d:)"
    r"|\A\W{0,2}(?:ERROR|FATAL)(?:\W{1,4}\d{4}-\d\d-\d\d|:[\w.]+:\S)"
)
_ERROR_LINE = LazyPattern(r"(?m)^(?:ERROR|FATAL)\b")
# A field of a report, as in "Error: none".
_NO_ERROR = LazyPattern(
    r"(?i)\W*(?:error|错误|异常)[:：] ?(?:none|null|no|n/a|0|无|[\d.]+ ?%|\d+\.\d+)\.?\s*?(?:\n|\Z)"
)
_ARTICLE = LazyPattern(
    r"(?i)[-|] stack overflow\b|· issue #|\bhow (?:to|do i) (?:fix|solve|resolve)|\[solved\]"
    r"|\n#{1,3} \w|\bis (?:raised|thrown) when|\boccurs when|\bthis (?:error|exception) means"
)
_FRAME = LazyPattern(r"\n\s+(?:at |File \")|validation error|Call log:|╔")
_ERROR_TITLE = LazyPattern(
    rf"(?i)<title[^<>]*>\s*(?:error:? )?[45]\d\d\W{{1,3}}(?:{REASON_PHRASES})[^<]{{0,20}}</title"
)
_NO_HITS = LazyPattern(
    r"(?i)\s*(?:\Z|(?:no|0|zero) (?:\w+ ){0,2}(?:found|results?|matches)\b|found 0|nothing found"
    r"|(?:search )?results?:\s*\Z|(?:未|没有)(?:找到|查询到|搜索到)|暂无)"
)
_ACCEPTED = PatternSet(
    f"(?i){pattern}"
    for pattern in (
        r"^(?:202 )?(?:accepted|queued|pending)\b",
        r"\b(?:request|job|task|message|email) (?:\S+ )?(?:has been |was |is )?(?:accepted|queued)",
        r"\b(?:queued|submitted|accepted) for (?:processing|delivery|sending)",
        r"will be (?:processed|sent|applied)",
        "已受理|排队中|处理中|已加入队列",
    )
)

PAGE = "the result is a page"
ERROR_PAGE = "it is an HTTP error page"


def read_opening(text: str) -> str:
    """Why a text is an error, `PAGE` for an HTML page that is not one, or else empty."""
    found = _UNMISTAKABLE.match(text, 0, _HEAD)
    if found is None:
        return _read_sentence(text.strip()) if len(text) <= _SHORT else ""
    head = text[: 5 * _HEAD]
    if found["page"]:
        return ERROR_PAGE if _ERROR_TITLE.search(head) else PAGE
    if found["traceback"]:
        return "it opens with a traceback"
    if _is_log(head) or _NO_ERROR.match(head) or _ARTICLE.search(head):
        return ""
    if found["exception"] and len(text) > 2 * _SHORT and "\n" in head and not _FRAME.search(head):
        return ""
    return "it opens as an error"


def _read_sentence(text: str) -> str:
    if text.count("\n") > 1 or text.endswith("?"):
        return ""
    found = _SHORT_ERROR.match(text) or (not text.isascii() and _SHORT_ERROR_IN_CHINESE.match(text))
    if found and not _NO_HITS.match(text) and not _is_log(text):
        return "" if _ARTICLE.search(text) else "it is an error message"
    return "it counts failed items" if "ailed" in text and _SOME_FAILED.match(text) else ""


def _is_log(head: str) -> bool:
    upper_case = head.lstrip("[ \n")[:5].isupper()
    return (upper_case or "\n" in head) and (
        _LOG_LINE.search(head) is not None or len(_ERROR_LINE.findall(head)) > 2
    )


def says_empty(text: str) -> bool:
    return len(text) <= _SHORT and _NO_HITS.match(text) is not None


def says_accepted(text: str) -> bool:
    return len(text) <= _SHORT and _ACCEPTED.match(to_utf8(text)) is not None
