"""Messages in R's syntax."""

import re

# The members of a Python fit that messages point to, as an R user calls them.
_MEMBERS = {
    "`aic`": "AIC()",
    "`bic`": "BIC()",
    "`llf`": "logLik()",
    "`bse`": "vcov()",
    "`params`": "coef()",
    "`conf_int()`": "confint()",
    "`waic()`": "loo::waic()",
    "`loo()`": "loo::loo()",
    "and `draws`": "and posterior::as_draws_df()",
    "`wald_test`": "car::linearHypothesis()",
    "`lr_test`": "anova()",
    "their `convergence_message`": "their summary()",
    "(NaN):": "(NA):",
    "True or False": "TRUE or FALSE",
    "False, True or": "FALSE, TRUE or",
    "(see `errors`)": '(see attr(result, "errors"))',
    "(see `warnings`)": '(see attr(result, "warnings"))',
    "a pandas Series on the data's index": "a value for each row",
    "an empty dict": "an empty list",
    "A dict from": "A list from",
    "a dict of": "a named list of",
    "a dict from": "a list from",
    "a dict with": "a named list with",
    "of propreg.priors": "such as prior_normal()",
}
_WORDS = {"True": "TRUE", "False": "FALSE", "None": "NULL"}
_TEXT = r"'[^'\n]*'"
_SCALAR = rf"(?:{_TEXT}|[-\w.]*\w|\.\.\.)"
_VECTOR = rf"[(\[]{_SCALAR}(?:,\ {_SCALAR})+[)\]]"
_DICT = r"\{'[^{}]*\}"
# A quoted text by itself is the user's, and stays as it is.
_PYTHON = re.compile(
    rf"""(?P<quoted>(?<![\w=]){_TEXT})
    | \b(?P<argument>[a-z_]+)=(?!=)(?P<value>{_VECTOR}|{_DICT}|{_SCALAR}(?:(?:,|\ or|,\ or)\ {_TEXT})*|)
    | (?<=such\ as\ )(?P<example>{_VECTOR}|{_DICT})
    | \b(?:fit\.)?(?P<call>plot|predict|residuals)\((?=[a-z_]+=|')
    | \bfit\.(?P<bare>\w+)\(\)
    | (?P<member>{"|".join(map(re.escape, _MEMBERS))})""",
    re.VERBOSE,
)


def _value(text: str) -> str:
    text = re.sub(_VECTOR, lambda found: f"c({found[0][1:-1]})", text)
    if text.startswith("{"):
        text = "list(" + re.sub(r"'([^']*)': ", r"\1 = ", text[1:-1]) + ")"
    text = re.sub(rf"^({'|'.join(_WORDS)})\b", lambda found: _WORDS[found[0]], text)
    return re.sub(r"""'([^'"]*)'""", r'"\1"', text)


def _in_r(found: re.Match[str]) -> str:
    if found["argument"]:
        return f"{found['argument']} = {_value(found['value'])}".rstrip()
    if found["example"]:
        return _value(found["example"])
    if found["call"]:
        return f"{found['call']}(fit, "
    if found["bare"]:
        return f"{found['bare']}(fit)"
    return _MEMBERS[found["member"]] if found["member"] else found[0]


def in_r_syntax(message: str) -> str:
    """A message with its arguments, values and calls as R writes them.

    >>> in_r_syntax("Pass bounds=(0, 100), or use method='ml'.")
    'Pass bounds = c(0, 100), or use method = "ml".'
    """
    return _PYTHON.sub(_in_r, message)
