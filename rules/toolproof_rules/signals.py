"""What an error's status, type and words say of its class.

The first row that fits counts, so specific wording stands above general wording. Rows are matched
in lower case, and a space stands for any way to join words: "not found" also fits `NotFound` and
`NOT_FOUND`.
"""

from typing import NamedTuple

from toolproof_schema.events import ErrorClass

STATUSES: dict[int, ErrorClass] = {
    207: "partial",
    **dict.fromkeys((400, 422), "validation"),
    **dict.fromkeys((401, 403, 407), "auth"),
    **dict.fromkeys((404, 410), "not_found"),
    **dict.fromkeys((429, *range(500, 600)), "transient"),
    **dict.fromkeys((408, 504, 524), "outcome_unknown"),
}
# These count only when the message gives no signal.
WEAK_STATUSES: dict[int, ErrorClass] = {
    **dict.fromkeys((405, 406, 409, 411, 412, 413, 414, 415, 416, 428), "validation"),
    **dict.fromkeys((423, 425), "transient"),
    402: "auth",
}


class Signal(NamedTuple):
    error_class: ErrorClass
    meaning: str
    pattern: str


def _signal(error_class: ErrorClass, meaning: str, phrases: str) -> Signal:
    """`phrases` are patterns, with a semicolon after each but the last."""
    joined = "|".join(" ".join(each.split()) for each in phrases.split(";"))
    return Signal(error_class, meaning, joined.replace(" ", "[ _-]?"))


_CREDENTIAL = r"(?:api key|token|credentials?|password|signature|jwt|app secret|access key)"

RATE_LIMIT = _signal(
    "transient",
    "a rate limit",
    r"""rate limit; too many (?:requests|calls|connections|clients|concurrent); throttl;
    slow down; freq(?:uency)? (?:limit|out of limit); too frequent;
    resource (?:has been )?exhausted; \b(?:qps|rpm|tpm)\b; requests per (?:sec|min|hour|day);
    request limit; abuse detection; throughput exceeded; rate exceeded;
    (?:daily|hourly|minute|usage|call|api|concurrency) (?:limit|quota);
    exceeded (?:\w+ ){0,3}quota; over query limit; too (?:fast|quickly);
    (?:次数|调用量|配额|额度).{0,12}(?:上限|超|用完|用尽); 限流; 频繁; 频率;
    (?:请求|人数)过(?:多|快); 并发.{0,9}(?:超|限)""",
)

# General words, which count only in the line that says what went wrong.
BROKEN_RULE = _signal(
    "validation",
    "the request breaks a rule",
    r"""invalid; illegal; malformed; bad request; unprocessable; not (?:a )?valid;
        unsupported; \bmissing\b; \b(?:must|should)\b; \brequire[ds]\b; \bexpected\b;
        not (?:allowed|permitted|supported|enough|available|eligible|unique|in\b);
        can(?:not|'t| not| only) (?:be|exceed|\w+ (?:an?|the|more|to|from)\b);
        \bonly \w+ .{0,40}\b(?:can|may|allowed); insufficient; already; duplicate; exceed;
        too (?:long|short|large|big|small|many|few|late|early|high|low);
        out of (?:range|stock|bounds); (?:not|n't) (?:match|add up); mismatch; constraint;
        violat; precondition; syntax error; (?:parse|parsing|decode) error;
        (?:not|to) (?:parse|convert); (?:is|not) a directory; \beexist; file exists;
        unknown (?:field|option|key|flag|time zone|format|type|operat|action|unit|currency|language|value|property|command|mode);
        (?:greater|less|larger|smaller|higher|lower|later|earlier|more|longer|shorter) than;
        \bis (?:before|after|below|above|outside|past|over)\b;
        not (?:applicable|refundable|accepted|editable|cancell?able|possible|recognized|an? \b|empty|active);
        ineligible; overlap; incorrect; wrong (?:type|format|number|value);
        \b(?:is|are) (?:booked|taken|closed|full|locked|frozen|archived|read only|reserved|in use)\b;
        (?:minimum|maximum)\b; limit (?:of|reached);
        please (?:provide|specify|enter|use|choose);
        no \w+ (?:provided|specified|given|left|available); needs? to be;
        \bbad (?:value|format); unrecognized; ambiguous; \bconflict; declined; sold out;
        fully booked; (?:has|have) expired; in the past; has not been \w+ yet; no changes to;
        at (?:least|most); is empty; \busage:; value error; range error; number format;
        division by zero; -32600; model retry;
        不能; 不可; 不允许; 不支持; 不合法; 非法; 无效; 必须; 必填; 缺少; 不足; 已存在; 重复;
        超过; 超出; 格式; 不正确; 不匹配; 不符合; 不得; 只能; 仅支持; 最多; 至少; 已过期; 已被;
        请(?:输入|提供|填写|选择); 冲突; 有误; 过长; 已.{0,18}无法; 售罄; 已满""",
)

SIGNALS = [
    _signal(
        "partial",
        "some items failed",
        r"""\bpartial(?:ly)? (?:success|succeed|fail|complet|appl|import|deliver|error);
        multi status;
        \b[1-9]\d* (?:of|out of|/) \d+ (?:\w+ )?(?:\w+ )?(?:fail|rejected|could not|were not);
        \bonly \d+ (?:of|out of) \d+;
        \bsome (?:\w+ ){1,4}(?:failed|could not|were (?:not|rejected));
        failed (?:to \w+|for|on) [1-9]\d* (?:of|out of) \d; bulk (?:write|index) error;
        (?:succe\w+|created|updated|imported|inserted|sent|uploaded)\b.{0,60}(?:\b[1-9]\d* (?:\w+ )?(?:failed|rejected)|failed: [1-9]);
        (?:completed|finished) with (?:[1-9]\d* )?(?:errors|failures); batch item failures;
        (?:succe\w+|created|updated|imported|inserted|sent|uploaded|processed|deleted|saved|wrote)\b.{0,60}(?:\b[1-9]\d* (?:\w+ ){0,2}(?:skipped|errors|bounced|could not)|failed (?:for|on) [1-9]);
        \bnot all \w+ (?:were|could); \d+ (?:\w+ )?failed.{0,30}[1-9]\d* (?:\w+ )?succe;
        unprocessed (?:items|keys);
        部分.{0,18}(?:失败|成功); 成功.{0,30}失败(?:：|:)? [1-9];
        成功.{0,30}[1-9]\d* (?:条|个|项)失败""",
    ),
    _signal(
        "not_found",
        "an unknown tool",
        r"""(?:unknown|no such) (?:tool|function|method); not a valid tool; -32601;
        \btool (?:\S+ )?(?:not found|does not exist); method not found""",
    ),
    _signal(
        "validation",
        "the arguments do not fit the schema",
        r"""validation (?:error|failed|exception); -32602; -32700; zod error; required property;
        invalid (?:param|argument|input|json|type|enum); unexpected keyword;
        unrecognized (?:key|arg); required (?:positional|keyword); additional propert;
        is not of type; is not one of; multiple values for; takes \d+ positional; sql syntax;
        (?:no such|undefined|unknown) column; missing (?:\w+ )?(?:field|param|argument|propert);
        field required;
        (?:timeout|password|token)\W? (?:must|should) (?:be|have|contain) (?:an? \b|at |less|greater|between|positive);
        参数.{0,45}(?:错误|无效|不合法|非法|缺失|有误|不正确|为空);
        (?:缺少|无效的?|非法).{0,18}参数; 校验失败""",
    ),
    RATE_LIMIT,
    _signal(
        "validation",
        "a stale place in a list, or too much text",
        r"""(?:page|continuation|sync|next) token; unexpected token; context length;
        token limit; (?:maximum|max|many)(?: allowed)? tokens""",
    ),
    _signal(
        "auth",
        "the caller is not let in",
        rf"""unauthori[sz]ed; unauthenticated; forbidden; \bnot auth(?:ed|ori[sz]ed|enticated);
        authenticat\w+ (?:fail|error|required|exception|is required);
        requires? (?:auth|log in|admin); \bauth(?:orization)? (?:fail|error|required|header);
        (?:failed|unable) to authenticate; (?:permission|access) (?:is )?(?:denied|error);
        \beacces\b; \beperm\b; operation not permitted;
        (?:insufficient|missing|lacks?|no|required|requested) (?:\w+ )?(?:permission|privilege|scope);
        (?:n't|not) have (?:\w+ )?(?:permission|access); not accessible by;
        not allowed to (?:access|perform);
        (?:invalid|expired|bad|incorrect|missing|revoked|wrong|no)\W? (?:\w+ ){{0,2}}{_CREDENTIAL}(?:\b|error|exception);
        {_CREDENTIAL} (?:\w+ ){{0,2}}(?:expired|invalid|revoked|missing|not (?:valid|set|provided|configured|match));
        api key\b.{{0,30}}(?:required|not (?:found|set));
        session (?:\w+ ){{0,2}}(?:expired|ended|invalid); (?:invalid|expired) session;
        (?:jwt|token) malformed; only (?:\w+ )?(?:admin|owner)\w* (?:can|may);
        (?:admin\w*|owner|write|root) (?:access|rights|role|privileges?) (?:is |are )?(?:required|needed);
        must (?:be|have) (?:an? )?(?:admin|owner|root|member|push access);
        not (?:been )?granted; \b(?:2fa|mfa)\b;
        (?:n't|not) have (?:the )?(?:\w+ )?(?:rights|role); security token; \bwrongpass;
        payment required; (?:locate|find|load) credentials; invalid (?:auth|grant|client)\b;
        (?:log|sign) in (?:required|failed|again|first|page|to continue);
        (?:please|must) (?:log|sign) in; (?:not|be) (?:logged|signed) in; ^(?:log|sign) in\b;
        could not read username; captcha;
        account (?:\w+ ){{0,2}}(?:suspended|disabled|inactive|deactivated);
        insufficient (?:user )?quota;
        未授权; 无权; (?:没有|未|缺少).{{0,24}}权限; 权限不足; 暂无权限;
        (?:认证|鉴权|授权|身份验证|签名验证)失败; 未登(?:录|陆);
        登(?:录|陆).{{0,12}}(?:失效|过期|超时|失败); 请.{{0,9}}登录; 拒绝访问; 禁止访问;
        访问被拒; 签名(?:错误|无效);
        (?:token|key|令牌|密钥|凭证|密码|会话).{{0,9}}(?:无效|过期|失效|错误|不正确);
        无效的? (?:token|令牌|密钥|api)""",
    ),
    _signal(
        "transient",
        "the work was rolled back, or never began",
        r"""deadlock; lock wait; database is locked; could not serialize;
        pool (?:is )?(?:exhausted|timeout); index\.lock;
        死锁""",
    ),
    _signal(
        "outcome_unknown",
        "no answer came",
        r"""timed? out; deadline (?:\w+ )?exceeded;
        connection (?:was )?(?:reset|aborted|closed|lost|terminated|dropped);
        econn(?:reset|aborted); \bepipe\b; broken pipe; socket hang up;
        (?:remote|server) disconnected; closed (?:the )?connection; lost connection; gone away;
        incomplete read; unexpected eof$;
        (?:no|empty) (?:response|reply) (?:received|from|within); (?:not|n't) respond;
        premature close; other side closed; (?:status|outcome|result) (?:is )?unknown;
        may (?:or may not )?have (?:been|succeeded); took too long;
        (?:stream|response|connection|socket) (?:was )?(?:ended|interrupted|closed) (?:before|unexpected|premature);
        time limit; closed unexpectedly; connection broken; chunked encoding; read error;
        (?:no|without) (?:acknowledg|confirmation|a response); -32001;
        超时; 连接.{0,9}(?:重置|中断|断开); (?:结果|状态)未知; 无响应""",
    ),
    _signal(
        "transient",
        "the service is down or out of reach",
        r"""(?:connection|actively) refused; econnrefused; \benotfound; eai again; \bebusy;
        \beagain; unreachable; e(?:host|net)unreach;
        (?:service|server|temporarily|currently|backend|upstream) (?:is )?(?:unavailable|busy|down);
        code\W{1,3}unavailable; ^(?:14 )?unavailable; overloaded; bad gateway; server error;
        (?:try again|retry) (?:later|in|after|shortly); fetch failed;
        network (?:error|issue|failure); connect(?:ion)? (?:error|issue|fail|exception|problem);
        (?:failed to|unable to|could not|couldn't|cannot|can't) (?:connect|establish|reach|resolve host);
        name resolution; name (?:or service )?not (?:known|resolved); getaddrinfo; no such host;
        unknown host; no route to host; no healthy upstream; max retries exceeded;
        (?:under|for) maintenance; at capacity;
        temporar(?:y|ily) (?:fail|error|unable|down|disabled|blocked);
        \bis (?:currently |still )?(?:loading|restarting|initializing|warming);
        circuit (?:breaker|open); net::err (?:internet|name|network|connection|proxy|address);
        \bnot ready; high (?:demand|load|traffic);
        (?:no|not enough) (?:available )?(?:capacity|workers|replicas|leader); proxy error;
        shutting down; wait (?:a|and)\b; quota (?:\w+ )?exceeded; is starting up;
        (?:resource|device) busy;
        繁忙; 稍(?:后|候); 服务.{0,12}(?:不可用|异常|错误); 网络.{0,6}(?:异常|错误);
        连接.{0,6}(?:失败|拒绝); 无法连接; 维护中""",
    ),
    _signal(
        "other",
        "a fault in code or in its machine",
        r"""\berror ts\d; error\[e\d;
        \b(?:attribute|name|index|assertion|recursion|memory|reference|import)error; nonetype;
        null pointer; nil pointer; cannot read propert; is not a function; out of memory;
        cannot allocate; no space left; segmentation fault; merge conflict; could not apply;
        unsupported operand; (?:list|tuple|string) index out of;
        object is not (?:subscriptable|callable|iterable); certificate verify; \btests? failed""",
    ),
    _signal(
        "validation",
        "the text to replace is not there",
        r"(?:string|text) to replace; old str",
    ),
    _signal(
        "not_found",
        "the target is not there",
        r"""not found; no such; (?:not|n't|no longer) exist; non existent; enoent;
        (?:n't|not) be (?:found|located);
        (?:cannot|can't|could not|couldn't|unable to|failed to|did not) (?:find|locate|resolve to);
        \bno (?:\S+ ){1,4}(?:found|exists?|matching|matches|named|with (?:the |that |this )?(?:id|name));
        \bno \w+ (?:with|for|at|by)\b; there (?:is|are) no\b; no longer available;
        could(?:n't| not) be resolved; not registered; (?:has been|was) (?:deleted|removed);
        not match any; matched no; is not (?:defined|registered) in; resource missing;
        unknown (?:user|channel|revision|resource|table|database|id|model|city|location|symbol|repo);
        没有(?:这个|该|此|对应); 无此; 已下架; 未能找到; 不存在; 未找到; 找不到; 没有?找到;
        未查询?到; 查无; 已被?删除""",
    ),
    BROKEN_RULE,
    _signal(
        "transient",
        "an internal error",
        r"(?:internal|system|backend|upstream) (?:service )?error; (?:系统|内部)(?:错误|异常)",
    ),
]
