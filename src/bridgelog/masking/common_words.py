"""Vault values that are too ordinary to mask wherever they appear."""

from bridgelog.masking.names import words_of

_SHORTEST = 6
_LONGEST_WORD = 8

_COMMON_WORDS = words_of(
    """
    123456 1234567 12345678 123456789 administrator ansible backup centos changeme cluster config database
    debian default deploy developer development docker elastic example fedora grafana jenkins kubernetes
    localhost manager mariadb master mongodb monitor operator oracle password postgres postgresql private
    production public qwerty rabbitmq raspberry reader readonly replica secret server service sqlite staging
    support system testing ubuntu vagrant welcome windows wordpress
    """
)


def is_weak(value: str) -> bool:
    """Masking such a value everywhere would wreck the output, and the holes would spell it out."""
    return len(value) < _SHORTEST or value.lower() in _COMMON_WORDS


def is_plain_word(value: str) -> bool:
    """Such a value turns up by chance inside longer words and numbers, so it is masked only whole."""
    return len(value) <= _LONGEST_WORD and (value.isdigit() or (value.isalpha() and value.islower()))
