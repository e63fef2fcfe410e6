"""A read that would show a secret without the label that the masker needs is held. The cases are model-labelled."""

import pytest

from bridgelog.connectors.kube.classifier import KubeClassifier
from bridgelog.connectors.winrm.classifier import classify
from bridgelog.core.actions import Effect, most_severe
from bridgelog.guards.shell.classifier import ShellClassifier

KUBECTL = KubeClassifier(ShellClassifier())
SHELL = ShellClassifier({"kubectl": KUBECTL.classify_remote})

HELD = r"""
jq -r .db.password c.json
jq -r '.db | .password' c.json
jq -r '.["api_key"]' c.json
jq -r --arg k password '.db[$k]' c.json
jq -r '.secrets.stripe' c.json
jq -r .stripe.key c.json
jq '.[]' c.json
jq -r '.db[]' c.json
jq -r '.[][]' c.json
yq -r '.db.*' c.yml
grep password c.yml | xargs | cut -d' ' -f2
jq -r '.. | strings' c.json
jq -r '.db | to_entries[] | .value' c.json
curl -s localhost:8080/config | jq -r .access_token
yq .db.password c.yml
yq e '.env[] | select(.name == "DB_PASSWORD") | .value' d.yml
awk '/password/{print $2}' c.yml
awk -F= '$1=="DB_PASS"{print $2}' app
awk '{print $2}' c.yml
grep password c.yml | cut -d: -f2
grep -i '[Pp]assword' notes | awk '{print $NF}'
grep -oP 'password:\s*\K.*' c.yml
grep -oP '(?<=token=)\w+' /var/log/app.log
grep -o '[^=]*$' app.conf
grep -A1 DB_PASSWORD d.yml | tail -1
grep -A1 DB_PASSWORD d.yml | grep value
grep db app.properties | cut -d= -f2
sed -n 's/^password: //p' c.yml
sed -nE 's/.*api_key *= *"(.*)"/\1/p' notes
sed 's/.*=//' app.ini
perl -ne 'print $1 if /password=(.*)/' app.ini
xmllint --xpath 'string(//password)' c.xml
xmllint --xpath 'string(//Resource/@password)' c.xml
printenv DB_PASSWORD
echo $DB_PASSWORD
git config github.token
git config --get sendemail.smtppass
redis-cli config get requirepass
docker inspect -f '{{index .Config.Labels "db.password"}}' web
docker inspect web | grep PASSWORD | cut -d= -f2
cat token
cat db_password.txt
head -1 /srv/app/api-key
base64 c.yml
base64 < c.yml
base64 Dockerfile
cat c.yml | base64 -w0
xxd c.yml
od -c settings.py
rev c.yml
gzip -c c.yml | base64
tr a-z n-za-m < c.yml
cut -d= -f2 app.conf
cd /etc/app && sudo sh -c 'cut -d= -f2- main'
x=$(grep password c.yml); echo "$x" | cut -d: -f2
base64 <(cat c.yml)
while IFS== read k v; do echo $v; done < app.ini
find . -name '*.yml' -exec base64 {} \;
kubectl get deploy web -o jsonpath='{..env[?(@.name=="DB_PASSWORD")].value}'
kubectl get deploy web -o jsonpath='{.spec.template.spec.containers[0].env[*].value}'
kubectl get cm app -o jsonpath='{.data.db_password}'
kubectl get cm app -o go-template='{{index .data "api-key"}}'
kubectl get cm app -o go-template='{{range .data}}{{.}}{{end}}'
kubectl get po -o 'custom-columns=N:.metadata.name,V:.spec.containers[*].env[*].value'
kubectl get cm app -o yaml | base64
kubectl exec web -- jq -r .db.password c.json
kubectl exec web -- cat /app/c.yml | base64
"""

READS = r"""
grep 'Failed password' auth.log
grep 'Failed password' auth.log | awk '{print $11}' | sort | uniq -c
journalctl -u ssh | grep password | awk '{print $11}'
awk '/Failed password/{print $(NF-3)}' /var/log/secure
grep -oP 'Failed password for \K\S+' auth.log
sed -n 's/.*Failed password for \(.*\) from.*/\1/p' auth.log
grep 'token=' access.log | awk '{print $1, $7}'
grep -c password c.yml
grep /reset_password access.log | cut -d'"' -f2
grep -rn SECRET_KEY /srv/app | awk -F: '{print $1":"$2}'
grep proxy_pass /etc/nginx/nginx.conf | awk '{print $2}'
kubectl get secrets | grep api-key | awk '{print $1,$4}'
kubectl get po -o json | jq -r '.items[] | [.metadata.name, .status.phase] | @tsv' | awk '{print $2}'
grep -l password *.yml
grep password c.yml
grep -rn DB_PASSWORD src
grep -rn DB_PASSWORD src | cut -d: -f1 | sort -u
grep -rn DB_PASSWORD src | cut -d: -f1,2
grep -o 'password=.*' app.ini
grep port app.conf | cut -d= -f2
cut -d= -f1 app.conf
awk '/port/{print $2}' c.yml
awk '/password/' c.yml
awk '/^PasswordAuthentication/{print $2}' /etc/ssh/sshd_config
nginx -T | awk '/ssl_certificate_key/{print $2}'
sed -n '/password/p' c.yml
sed '/password/d' c.yml
sed -E 's/(password: ).*/\1***/' c.yml
sed 's/password=.*/password=***/' app.ini
sed 's/=.*//' app.ini
tr -d '\r' < app.ini
jq .db.host c.json
jq keys c.json
jq . c.json
jq .db c.json
jq 'del(.db.password)' c.json
jq '.db.password | length' c.json
jq '.db | has("password")' c.json
jq '.[]' events.json
jq .usage.total_tokens reply.json
jq .token.expires_at c.json
jq -r 'select(.msg | test("token")) | .ts' app.log
docker inspect web | jq '.[]'
docker inspect -f '{{.State.Status}}' web
git config user.name
git log --grep password
cat token.py /etc/passwd /etc/pam.d/common-password
ls -l token
head -c 3 c.yml | xxd
od -c orders.csv | head
ls | rev | cut -d. -f1 | rev
echo aGk= | base64 -d
gzip -dc c.yml.gz
kubectl get po -o jsonpath='{.items[*].spec.volumes[*].secret.secretName}'
kubectl get po -o jsonpath='{..env[?(@.name=="LOG_LEVEL")].value}'
kubectl get po -o jsonpath='{range ..env[*]}{.name}={.value}{"\n"}{end}'
kubectl get po -o jsonpath='{..env[*].valueFrom.secretKeyRef.key}'
kubectl get po -o jsonpath='{..env[?(@.name=="DB_PASSWORD")].valueFrom.secretKeyRef.name}'
kubectl get no -o 'custom-columns=N:.metadata.name,T:.spec.taints[*].key'
kubectl get sa -o jsonpath='{.items[*].secrets[*].name}'
kubectl get ing -o jsonpath='{.items[*].spec.tls[*].secretName}'
kubectl get cm app -o jsonpath='{.data.config\.yaml}'
kubectl get pods | grep token | awk '{print $1}'
kubectl get sa -o jsonpath={.secrets}
grep -rn DB_PASSWORD .
grep -rno DB_PASSWORD .
git show origin/feature/reset_password
curl 'http://localhost/wp-login.php?action=login'
"""

POWERSHELL_HELD = r"""
(Get-Content C:\app\c.json | ConvertFrom-Json).db.password
gc C:\app\c.json | ConvertFrom-Json | % { $_.ApiKey }
gc C:\app\c.json | ConvertFrom-Json | select -ExpandProperty Password
Get-ItemPropertyValue HKLM:\Software\App -Name DbPassword
Select-String 'password=(.*)' C:\app\c.ini | % { $_.Matches.Groups[1].Value }
gc C:\app\c.ini | % { ($_ -split '=')[1] }
Get-Content C:\app\db_password.txt
"""

POWERSHELL_READS = r"""
(Get-Content C:\app\c.json | ConvertFrom-Json).db.host
Select-String password C:\app\c.ini
Get-LocalUser | select Name, PasswordLastSet, PasswordRequired, PasswordExpires, UserMayChangePassword
Select-String 'Failed password' C:\logs\a.log | % { ($_.Line -split ' ')[10] }
Select-String port C:\app\c.ini | % { ($_.Line -split '=')[1] }
"""


@pytest.mark.parametrize(
    ("command", "shows"),
    [
        ("env | base64", True),
        ("cat token > /dev/stderr", True),
        ("cat token > >(cat)", True),
        ("kubectl create token robot", True),
        ("kubectl get secret db -o jsonpath='{.data.x}' | base64 -d", True),
        ("kubectl exec web -- sh -c 'touch a; cat /run/secrets/db'", True),
        ("kubectl get secret db -o yaml | kubectl apply -n other -f -", False),
        ("{ cat token; echo; } > out", False),
        ("cat token | docker login -u me --password-stdin", False),
    ],
)
def test_a_secret_is_followed_to_the_output(command, shows):
    assert any(action.shows_secret for action in SHELL.classify(command)) is shows


def test_powershell_shows_a_secret_too():
    for script in POWERSHELL_HELD.strip().splitlines():
        assert any(action.shows_secret for action in classify(script)), script


def cases(shell, powershell):
    return [(SHELL.classify, line) for line in shell.strip().splitlines()] + [
        (classify, line) for line in powershell.strip().splitlines()
    ]


@pytest.mark.parametrize(("judge", "command"), cases(HELD, POWERSHELL_HELD))
def test_a_read_that_would_show_a_bare_secret_is_held(judge, command):
    action = most_severe(judge(command))
    assert action.effect is Effect.WRITE
    assert "credential" in action.rule


@pytest.mark.parametrize(("judge", "command"), cases(READS, POWERSHELL_READS))
def test_a_look_alike_stays_a_read(judge, command):
    action = most_severe(judge(command))
    assert action.effect is Effect.READ, action.why
