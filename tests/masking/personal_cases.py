"""Model-labelled cases of personal data. `«kind value»` is to be masked as that kind, and all else is to stay."""

import re

_MARKED = re.compile(r"«(\w+) ([^»]*)»")

LINES = r"""
charged «card 4111111111111111» for 12.00, then «card 5555-5555-5555-4444» and «card 3782 822463 10005».
«card 4242 4242 4242 4242» 200 OK
{"pan":"«card 4000056655665556»","cvv":«card 123»,"securityCode": "«card 0421»","amount":1234}
{\"card_number\":\"«card 4111111111111112»\",\"cvv\":\"«card 737»\"}
card=«card 6011111111111117»&cvv=«card 999»&exp=1227
<CardSecurityCode>«card 123»</CardSecurityCode> <ssn>«ssn 123456789»</ssn>
7|«card 4111111111111111»|12/27|«card 123»
7,«card 5105105105105100»,«card 321»,01/2029,paid
Credit card number: «card 4222222222222»
cvv | «card 123»
order_id=4111111111111111 "trace": 5555555555554444 ts=1767225600123456 at 20260101123045
blk_-4111111111111111 0.4111111111111111 4111111111111111.log a4111111111111111 /v1/orders/4111111111111111
4111111111111112 41111111-1111-1111-4111-111111111111 1024 4096 2048 8192 4096
card_last4=4242 cvv_result=M cvv_checked_at=1767225600 graphics card 0 card_id=1234567890123
pay «iban DE89370400440532013000» or «iban GB82 WEST 1234 5698 7654 32» EUR, «iban BE68 5390 0754 7034» 2026
iban: «iban de89370400440532013000»
DE89370400440532013001 AB12CDEF0123456789ABCDEF
«ssn 536-90-4399», SSN: «ssn 987-65-4321», social_security_number=«ssn 536904399»
536904399 000-12-3456 2026-01-0312 part=536-90-4399 A-536-90-4399 536-90-4399-1
call «phone +1 415 555 0132» or «phone +44 20 7946 0958», «phone +4915112345678»; «phone (415) 555-0132»
sms to «phone +14155550132» 200 12ms, «phone 415-555-0132», «phone +1 (212) 555-0199» 404
phone=«phone 4155550132» "mobile_number": "«phone 07700 900123»" tel:«phone +1-202-555-0143»
GET /verify?to=«phone %2B14155550132»&x=1
12:00:00 +0000 2026 +12.345678901 1.2.3+20260101123 1e+1234567890 +1767225600 +100000 192.168.100.1000
call her mobile «phone 07911 123456», cell «phone 082 555 0132» or Mobile «phone 06 12 34 56 78»
2|«phone 07911 123456»|paid 07911 1234567 seq=07911 123456
phone: «phone 22 33 44 55»
mobile 200 51234 0.031 mobile 1767225600 cell 0 1234567 mobile 01.02.2027
phone_verified_at=1767225600 phone_id=12345678 phone: 2026-01-03 cell 12345678 iPhone 15 Mobile/15E148
+2026-01-03 12:00:00 started
to=<«email ann.lee+shop@example.com»>, from «email bob@mail.example.co.uk». Ask «email o'brien@shop.test»!
'«email o''brien@shop.test»', b'«email ann@shop.test»', "«email jörg@münchen.de»", «email ANN@SHOP.TEST»
"hi\n«email ann@shop.test»\u003c«email bob@shop.test»\u003e" mailto:«email ann@shop.test»
GET /reset?email=«email ann%40shop.test»&next=/users/«email bob@shop.test»/orders
sshd[22]: Invalid user «email ann@shop.test» from 10.0.0.1
login failed for «email ann@shop.test»: no such user
email=«email root@shop.test» to=«email ann@corp.internal»
From: Ann Lee <«email ann@shop.test»>
ssh -p 2222 -i key ann@shop.example.com uptime; scp a ann@shop.example.com:/tmp; deploy@shop.example.com
ann@web1.example.com ann@db.internal ann@10.0.0.1 ann@web:~$ ann@shop.example.com's password:
ann@shop.example.com: Permission denied (publickey).
origin git@github.com:shop/app.git ssh://ann@git.shop.test/a postgresql://ann@db.shop.test/shop
Author: Ann Lee <ann@shop.test>
    Signed-off-by: Ann Lee <ann@shop.test>
3f2a9c1 Ann Lee <ann@shop.test> Mend the cart
    12	Ann Lee <ann@shop.test>
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ann@shop.test
256 SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s ann@shop.test (ED25519)
getty@tty1.service user@1000.service postgresql@16-main.service logo@2x.png left-pad@1.3.0 a@b.toString
aes128-gcm@openssh.com krbtgt/SHOP.TEST@SHOP.TEST
message-id=<20260103.4F2A@mail.shop.test> ci@shop.iam.gserviceaccount.com
«card 4111.1111.1111.1111» %B«card 4111111111111111»^LEE "a\n«card 4111111111111111»" n%3D«ssn 219-45-7890»
«iban CH93-0076-2011-6238-5295-7» «iban gb82west12345698765432» "taxId": "«ssn 219-45-7890»"
Call «phone +33 6 12 34 56 78». Phone #: «phone 555-0132» "phones": ["«phone 4155550132»", "«phone 4155550133»"]
«email ann@SHOP.TEST»(Ann) "«email ann\u0040shop.test»" «email ann@shop.test».csv
Author: «email ann@shop.test» wrote a review
1234567 «email ann@shop.test» order|«card 4111111111111111»
3f2a9c1 ann@shop.test Mend the cart
[ann@build.shop.test src]$ rsync -a dir ann@backup.shop.test:old; +1 1767225600
INSERT INTO cards (id, cvv, phone) VALUES (101, '«card 123»', '«phone 5550132123»'), (102, «card 456», NULL);
"""

TABLES = """
id,name,cvv,ssn,phone
4111111111111111,"Lee, Ann",«card 123»,«ssn 536904399»,«phone 020 7946 0958»
102,Bob,"«card 4567»",,«phone 4155550132»

 id  | cvv | total |   phone
-----+-----+-------+------------
 101 | «card 123» |   456 | «phone 4155550132»
 102 |     |   789 |
(2 rows)

+-----+------+
| id  | cvc  |
+-----+------+
| 101 |  «card 123» |
+-----+------+

 cvv
-----
 «card 123»
(1 row)

Name     Mobile Phone    Total
----     ------------    -----
Ann Lee  «phone 07700 900123»    1234567

COPY public.cards (id, cvv, total) FROM stdin;
101\t«card 123»\t456

INSERT INTO `cards` (`id`, `cvv`) VALUES
(101, '«card 123»'),
(102, '«card 456»');

Name;Social Security Number;Zip
Ann;«ssn 536904399»;941051234

check the phone
1234567890
"""

CASES = [*LINES.strip("\n").split("\n"), *TABLES.strip("\n").split("\n\n")]


def plain(case):
    return _MARKED.sub(r"\2", case)


def expected(case):
    return _MARKED.sub(r"[masked:\1]", case)


def untagged(text):
    return re.sub(r"\[masked:(email|phone):[A-Za-z0-9]+\]", r"[masked:\1]", text)
