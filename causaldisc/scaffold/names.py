"""What the name of a column or table hints at. The patterns match its words, in lower case."""

from causaldisc.data.kinds import AMOUNT_WORDS
from causaldisc.scaffold.tables import is_named, words

ID = r"(\b(id|key|uuid|no|nr|number|num|mrn)|^\S*(id|key|number))$"
ROW_NUMBER = r"^(row ?)?(id|key|index|no|nr|number|names)$|^unnamed"
SUBJECT = (
    r"patient|person|people|subject|member|customer|client|user|account|machine|device|asset|\bcase|\bunits?\b"
    r"|\bchild|\bengines?\b|vehicle|\bruns?\b|\btrace|\bmrn\b"
)
GROUP = r"\b(site|cent(er|re)|hospital|clinic|region|country|city|state|ward|provider|school|zip|group|arm) ?(id|no)?$"
CODE = r"code|concept|icd|\batc\b|\bndc\b|\bsku\b|\bcd\b|type|class|categ|item|error|alarm|fault|event ?name|activity"
AMOUNT = rf"{AMOUNT_WORDS}|count$|\bage\b|\bnum\b|\bseq\b|value|weight|height|length|score|total|result"
TIME = (
    r"time(stamp)?s?\b|date\b|offset|\b(day|hour|minute|sec|second|week|month|year|cycle|tick)s?\b"
    r"|^(ts|t|step|period|ms|dt)$|^t (s|ms|min|h)$"
)
BIRTH = r"birth|\bdob\b|\bborn\b"
START = (
    r"start|begin|since|\bfrom\b|admit|admis|onset|install|enrol+(ed|ment)?( date| on)?$|\bin ?time|entry|^index date"
)
END = (
    r"\bend|end ?(date|time)|end$|stop|until|\bto$|disch|\bout ?time|resol|closed|finish|exit|futime|follow ?up"
    r"|censor|\blast (seen|contact)"
)
FOLLOW_UP = r"futime|follow ?up|censor|surviv|tenure"  # the length of an observation, and not the time of a row
SURVIVAL_TIME = (
    r"^(fu|rfs|pfs|os|dfs|s|surv|survival|follow ?up|event|obs)? ?(time|days|months)$|^follow ?up$|^time to "
)
BOOKKEEPING = r"updat|modif|load|insert|valid"
OUTCOME = r"outcome|status|\bevents?\b|death|died|dead|fail|censor|churn"
LATER = (
    r"disch|death|died|dead|expire|outcome|\bfinal|cancel|resol|\bstop|\bend\b|closed|readmi|surviv|variant|futime"
    r"|\brul\b|remaining|\btime to\b|\blos\b"
)
DEATH = r"death|died|dead|\bdod\b"
STATE = r"state|status|mode\b|step|phase|stage|program|recipe"
# What is settled before observation starts. These match the whole of a name.
INBORN = (
    r"^(\w+ )?(sex|gender|race|ethnicity|genotype)( ident)?( cd| code)?$|^(fe)?male$"
    r"|^((machine|device|drive) )?(model|make|manufacturer)$"
)
ARM = r"^((study|trial|treatment) )?arms?$|^randomi[sz]ed( arm| group| to)?$|^allocation$"
AGE = r"^((baseline|entry|anchor) )?age( at (baseline|entry|enrol+ment|diagnosis))?( years)?$"
TREATMENT = r"^(trt|treat|treatment|rx|drug|group|intervention)( group)?$"


def bare(name: str) -> str:
    return words(name).replace(" ", "")


def names_subject(column: str) -> bool:
    """Whether a column is named as the id of a patient, machine or the like, and not as one of their properties."""
    return is_named(column, SUBJECT) and is_named(column, f"{ID}|({SUBJECT})( name| code| concept name)?$")
