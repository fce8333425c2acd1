"""Recognize the English and Chinese column names of people, accounts and business records."""

import re
from typing import NamedTuple

from nearleaf.data.identifiers import is_identifier_name, split_words

_CUSTOMER = "customer|cust|client|patient|participant|respondent|person|individual|student|employee|borrower|applicant"
_PERSON = f"{_CUSTOMER}|user|member|subscriber|player|speaker"
_ENTITY = f"{_PERSON}|subject|subj|account|acct|household|device|machine"
_STAFF = "sales ?(person|man|rep)|rep|agent|manager|owner|doctor|physician|nurse|teacher|driver|officer|contact"
_RECORD = "invoice|order|policy|loan|ticket|claim|contract|transaction|txn|booking|case|receipt|application|card"
_PERSONAL_NAME = "(first|last|full|given|family|sur) ?name"

_CHINESE_PERSON = "客户|顾客|用户|患者|病人|受试者|会员|学生|员工"
_CHINESE_ENTITY = f"{_CHINESE_PERSON}|账户|设备"
_CHINESE_STAFF = "销售员|业务员|经理|负责人|联系人|医生|护士|教师|司机"


class NamePattern(NamedTuple):
    english: str  # a regular expression for the words of a name, in lower case and separated by spaces
    chinese: str  # for the name in lower case, without spaces and underscores

    def matches_name(self, name: str) -> bool:
        words, compact_name = " ".join(split_words(name)), re.sub(r"[\s_]", "", name).casefold()
        return bool(re.fullmatch(self.english, words) or re.fullmatch(self.chinese, compact_name))


# Each value is one person, account or device, however few values there are.
ENTITY_IDENTIFIER = NamePattern(
    rf"id|[pu]id|mrn|ssn|name|(.* )?({_PERSONAL_NAME}|({_ENTITY}) ?(id|no|nr|num|number|code|key|ref|name))",
    rf".*(({_CHINESE_ENTITY})(号|号码|编号|编码|代码|id|名|名称)|账号|帐号|卡号|学号|工号|病历号|病案号|住院号|手机号码?"
    "|身份证号?码?|姓名)",
)
# The values may also be categories, such as the types of device.
ENTITY_NOUN = NamePattern(rf"{_ENTITY}|(.* )?(e ?mail|phone)( address| number)?", rf"{_CHINESE_ENTITY}|邮箱|电话")
CUSTOMER_NOUN = NamePattern(_CUSTOMER, _CHINESE_PERSON)
STAFF_NOUN = NamePattern(rf"(.* )?({_STAFF})", rf".*({_CHINESE_STAFF})")
RECORD_NUMBER = NamePattern(rf"(.* )?({_RECORD}) ?(no|nr|number|ref|#)", r".*(单号|合同号|流水号|发票号码?)")
PERSONAL_NAME = NamePattern(rf"(.* )?({_PERSONAL_NAME}|({_PERSON}|{_STAFF}) ?name)", ".*姓名")


def has_identifier_name(name: str) -> bool:
    """Return whether a column of this name may identify an entity or a record."""
    patterns = ENTITY_IDENTIFIER, ENTITY_NOUN, RECORD_NUMBER
    return is_identifier_name(name) or any(pattern.matches_name(name) for pattern in patterns)
