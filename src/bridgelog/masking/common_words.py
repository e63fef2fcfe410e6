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
    """Whether a value is too short or common to mask everywhere: that would wreck the output, and reveal the value."""
    return len(value) < _SHORTEST or value.lower() in _COMMON_WORDS


def is_plain_word(value: str) -> bool:
    """Whether a value is a short word or number. It can occur inside a longer one, so it is masked only whole."""
    return len(value) <= _LONGEST_WORD and (value.isdigit() or (value.isalpha() and value.islower()))
