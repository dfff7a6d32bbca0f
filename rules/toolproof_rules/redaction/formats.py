r"""Credentials that are known by their own form, or by the command around them.

A `lead` is the start of a match. The gate looks for it in encoded JSON as well as in plain text,
so it must fit both: a quote, a slash or a tab may have any number of backslashes before it.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from toolproof_rules.redaction.values import Span, is_placeholder, is_random

QUOTE = r"""\\*["'`]"""
BLANK = r"(?:[ \t]|\\+t)"
GAP = r"(?:\s|\\+[nrt])"
_SLASH = r"\\*/"
# The start of a word. After an escape such as \n there is none for `\b` to see.
_START = r"(?:\b|\\[nrtbf]|\\u[0-9a-fA-F]{4})"
_WORD = r"""[^\s"'`\\]"""
# From one string of a list to the next. A scan uses `_COMMA`, so as not to reread backslashes.
_COMMA = rf"""["']{GAP}*,{GAP}*{QUOTE}"""
_NEXT = rf"\\*{_COMMA}"
_ARGUMENT = rf"""(?:\\*+["'](?P<quoted>[^"'\\\n]++)|(?P<secret>{_WORD}++))"""


def _is_literal(secret: str) -> bool:
    return not is_placeholder(secret)


def _is_wordy(secret: str) -> bool:
    """Whether it reads like "authentication" or "sk-learn-style-estimators"."""
    return not any(map(str.isdigit, secret)) and not is_random(secret)


def _is_real_token(secret: str) -> bool:
    """Documents show a format with a run of one character, or with words."""
    in_words = secret.count("-") + secret.count("_") > 2 and _is_wordy(secret)
    is_ssh_key_type = secret.startswith(("sk-ecdsa-", "sk-ssh-"))
    return len(set(secret[-16:])) > 1 and not in_words and not is_ssh_key_type


def _is_no_word(secret: str) -> bool:
    return _is_literal(secret) and len(secret) >= 6 and not _is_wordy(secret)


def _is_no_option(secret: str) -> bool:
    return _is_literal(secret) and not secret.startswith("-")


class Format(NamedTuple):
    kind: str
    lead: str
    pattern: str  # Its last group that matched is the credential.
    accepts: Callable[[str], bool] = _is_literal

    def spans(self, text: str) -> Iterator[Span]:
        for found in re.finditer(self.pattern, text, re.ASCII):
            if self.accepts(found[found.lastindex or 0]):
                yield found.span(found.lastindex or 0)


def _token(kind: str, lead: str, rest: str = r"[\w-]*+") -> Format:
    return Format(kind, _START + lead, f"{_START}({lead}{rest})", _is_real_token)


def _after(
    kind: str, lead: str, secret: str, accepts: Callable[[str], bool] = _is_literal
) -> Format:
    return Format(kind, lead, f"{lead}({secret})", accepts)


def _option(program: str, option: str) -> Format:
    """A short option that carries a password only for this program."""
    return Format(
        "password",
        rf"(?:{program})[^\n|;]* {option}",
        rf"""(?:{program})[^\n|;&]{{0,200}}? {option}{_ARGUMENT}""",
        _is_no_option,
    )


def _listed_option(program: str, option: str) -> Format:
    """The same, in a command that is given as a list of arguments."""
    return Format(
        "password",
        rf"(?:{program})[^\]]*{_COMMA}{option}",
        rf"""(?:{program})(?={_NEXT})[^\]]{{0,400}}?{_COMMA}{option}([^"'\\\n]++)""",
        _is_no_option,
    )


_PEM = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_VARIABLE = r"(?:PASSWORD|SECRET|API_KEY|SECRET_KEY|ACCESS_KEY|_TOKEN)"
_NAMED_BEFORE_A_BLANK = (
    rf"requirepass|masterauth|aws_secret_access_key|aws_session_token|ENV \w{{0,40}}{_VARIABLE}"
)
_PAIR = rf"(?:{_VARIABLE}|ApiKey|Password)(?:{QUOTE})?{GAP}+value(?:: |=)"
_WEBHOOKS = (
    r"hooks\.slack\.com/services/\w+/\w+/|discord(?:app)?\.com/api/webhooks/\d+/"
    r"|open-apis/bot/v2/hook/"
).replace("/", _SLASH)

# With other schemes, what follows a colon is as likely a tag or an id: docker://nginx:latest.
_URL_AND_USER = (
    r"(?:https?|ftps?|smtps?|amqps?|rediss?|mongodb|postgres|postgresql|mysql|mariadb|mssql)"
    rf"(?:\+\w+)?:{_SLASH}{_SLASH}[\w.%-]*:"
)

LISTED_COMMANDS = [
    _listed_option("curl", rf"""(?:-u|--user)(?:{_NEXT}|=)?[^\s:"']*:"""),
    _listed_option(r"(?:mysql|mariadb)[a-z-]{0,8}", "-p"),
    _listed_option(f"sshpass|docker{_NEXT}login|mongosh", f"-p{_NEXT}"),
    _listed_option("redis-cli", f"-a{_NEXT}"),
]

FORMATS = [
    Format(
        "private_key",
        _PEM,
        # With its end, or else as many lines of it as there are.
        rf"({_PEM}(?:(?:(?!-----)[^\"])++-----END [A-Z0-9 ]{{1,40}}-----"
        r"""|(?:(?:[\s"',+→]|\\++[nr"]|\d{1,4}(?=[\t→]))*+(?:[A-Za-z0-9+/=]|\\++/){16,}+)++))""",
        lambda secret: any(len(run) > 8 for run in secret.split("-----")[2].split()),
    ),
    Format(
        "password",
        rf""":{_SLASH}{_SLASH}[^\s:/"]*:[^\s"]*@""",
        # A password may hold a bare @, / or #, but "host:80/a@b" has a port and a path.
        rf""":{_SLASH}{_SLASH}[^\s:/"'\\?#\[]*+:(?!\d*+[/?\\,)])"""
        r"""((?:[^\s"@\\]|\\(?=/)){1,256}+"""
        r"""(?:@[^\s"'@/\\?#,]{0,64}+(?=@)|@[^\s"'@\\,.:]{0,64}+(?=@))*+)@""",
        lambda secret: _is_literal(secret) and "://" not in secret,
    ),
    Format(
        "password",
        rf"{_URL_AND_USER}\d*[A-Za-z]",
        # The text breaks off before the @. A port is a number, or is called one.
        rf"""{_URL_AND_USER}(\d*+[A-Za-z][^\s"'`\\/@]{{0,256}}?)(?=\.\.\.|…|\\*+["'\n]|\\+n|\Z)""",
        lambda secret: _is_literal(secret) and not re.search(r"(?i)port(?![a-z\d])", secret),
    ),
    _after("password", r"jdbc:oracle:\w+:\w+\\*/", r"""[^\s"'\\@]{1,256}+(?=@)"""),
    Format("password", r":[^\s:\"]+@tcp\(", r"""\w:([^\s:"'\\]{1,128})@tcp\("""),
    Format(
        "token",
        rf":{_SLASH}{_SLASH}[\w-]{{20}}[\w-]*@",
        rf":{_SLASH}{_SLASH}([\w-]{{20,}}+)@",
        is_random,
    ),
    Format(
        "token",
        r"(?i:bearer) +[\w.~+/\\=-]{8}",
        r"(?i:bearer) ++([\w.~+/=-]{7,}[\w~+/=-])",
        lambda secret: _is_literal(secret) and not _is_wordy(secret),
    ),
    _token("jwt", r"eyJ[\w-]{8}", r"[\w-]{0,4096}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?"),
    _token("api_key", r"sk-[\w-]{16}"),  # OpenAI, Anthropic, DeepSeek and their like
    _token("api_key", r"(?:[sr]k_(?:live|test)|whsec)_\w{10}"),  # Stripe
    _token("api_key", r"AIza[\w-]{30}"),  # Google
    _token("api_key", r"(?:AKIA|ASIA)[A-Z0-9]{16}", r"\b"),  # AWS
    _token("api_key", r"(?:LTAI[A-Za-z0-9]{12}|AKID[A-Za-z0-9]{28})"),  # Alibaba, Tencent
    _token("api_key", r"SG\.[\w-]{16}", r"[\w-]{0,64}+\.[\w-]{16,}+"),  # SendGrid
    _token("api_key", r"(?:gsk_|xai-|pplx-|r8_|tvly-(?:dev-)?|lin_api_|ntn_)[A-Za-z0-9]{28}"),
    _token("api_key", r"(?:lsv2_[ps][tk]_|GOCSPX-|sb_secret_|nvapi-)[\w-]{20}"),
    _token("token", r"(?:gh[pousr]_[A-Za-z0-9]{16}|github_pat_\w{20}|glpat-[\w-]{16})"),
    _token("token", r"(?:xox[abeprs]|xapp)-\d[\w-]{8}"),  # Slack
    _token("token", r"(?:hf_|npm_|shpat_|dop_v1_|sbp_|dapi)[A-Za-z0-9]{30}"),
    _token(
        "token",
        r"(?:ya29\.|hvs\.|pypi-AgE|dckr_pat_|ATATT3|AGE-SECRET-KEY-)[\w-]{20}",
        r"[\w.=-]*+",
    ),
    Format("token", r"\d:AA[\w-]{30}", r"\d{6}:(AA[\w-]{30,}+)"),  # Telegram
    _after("webhook", f"(?:{_WEBHOOKS})", r"[\w-]{16,}+"),
    _after(
        "token",
        r"(?:[?&]|&amp;|\\u0026)(?:key|ak|sig|X-(?:Amz|Goog)-Signature)=",
        r"[\w%+=-]{20,}+",
        lambda secret: is_random(secret.replace("%", "")),
    ),
    Format(
        "password",
        r"curl[^\n|;]* (?:-u ?|--user[ =])[^\s:]*:",
        r"""curl[^\n|;]{0,400}? (?:-u ?|--user[ =])\\*+["']?[^\s:"']{0,128}+:""" + f"({_WORD}++)",
    ),
    Format(
        "password",
        rf"(?:auth=|BasicAuth)\({QUOTE}",
        r"""(?:auth=|BasicAuth)\(\\*+["'][^,\n]{0,128}+, ?\\*+["']([^"'\\\n]++)""",
    ),
    _after("api_key", r"(?:[?&]|\\u0026)appid=", r"[0-9a-f]{32}\b"),  # OpenWeather
    _after("api_key", r"(?i:api key provided): ", r"[\w-]{16,}+", is_random),
    _after("secret", f"(?:{_NAMED_BEFORE_A_BLANK}) ", f"{_WORD}++", _is_no_word),
    Format(
        "password",
        rf"machine \S+{GAP}+login \S+{GAP}+password ",
        rf"machine \S{{1,255}}{GAP}++login \S{{1,255}}{GAP}++password ({_WORD}++)",
    ),
    # A name and its value as two fields, in Kubernetes's YAML and in XML settings.
    Format(
        "secret",
        _PAIR,
        _PAIR + _ARGUMENT,
        lambda secret: _is_no_word(secret) and not secret.startswith("/"),
    ),
    Format(
        "password",
        r"echo [^\n|]*\|[^\n|]*--password-stdin",
        rf"echo (?:-n )?{_ARGUMENT}[^\n|]{{0,4}}\|[^\n|]{{0,200}}--password-stdin",
    ),
    _option("mysql|mariadb", "-p"),
    _option("sshpass|docker login|mongosh", "-p "),
    _option("redis-cli", "-a "),
    *LISTED_COMMANDS,
    _after(
        "password",
        r"(?i:identified by|(?:with|encrypted|login) password) \\*'",
        r"""[^"'\\\n,}\]][^"'\\\n]*+""",
    ),
]
