"""The artists in a credit such as "A feat. B", as keys that two spellings of a name share."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

# These always come between two artists, but for the last word of "Little Feat".
_BETWEEN = re.compile(
    r"""[;|\0、] | \s/\s | // | \\\\ | (?<=[\s(\[]) (?:
        (?:feat|ft|vs)\. | [fw]/ | duet\ with\s
        | (?:featuring|feat|ft|versus|vs):?\s (?![&+/]|and\s|with\s|featuring|feat\b|ft\b)
    )""",
    re.VERBOSE,
)
# These may as well be inside one name: "Earth, Wind & Fire", "AC/DC", "Sleeping with Sirens".
_JOINING = re.compile(
    r"""[/&+×] | ,(?!\d{3}\b) | (?<=[\s(\[]) (?:
        and | with | x(?!\s[&+]) | y | e | et | und | och | con | avec | mit | meets | presents
    )\s""",
    re.VERBOSE,
)
_LIKE_ONE_NAME = re.compile(r"[^\s,]+(?:, [^\s,]+)+ (?:&|and) \S+|[^\s/&+]+[/&+]\S+")
_BACKING = re.compile(r"(?:the|los|las|les|his|her|their|son|ses|su|sus|sua|seu|seine?|ihre?) ")
_SUFFIX = re.compile(r"[,;] ?(?=(?:jr|sr|inc|ltd|ii|iii)\b)")
_GENERIC = re.compile(
    r"""(?:(?:the|his|her|their|and|big|jazz|string|chamber|symphony|philharmonic|studio|special
    |band|orchestra|orchestre|orchester|orquesta|choir|chorus|ensemble|trio|quartet|quintet|friends
    |guests?|others|company|co|sons|family|gang|crew|all.?stars|cast|dj|mc|piano|conductor)\b\W*)+""",
    re.VERBOSE,
)

_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "$": "s"}
    | dict.fromkeys(map(chr, range(0x300, 0x370)), "")  # accents; other scripts' marks are letters
)
_PUNCTUATION = r"[\s!-/:-@\[-`{-~¡¿«»·×・\u2000-\u206f\0]+"
_BETWEEN_DIGITS = re.compile(rf"(?<=\d)(?!,\d{{3}}\b){_PUNCTUATION}(?=\d)")
_IGNORED = re.compile(rf"^the |(?<= )and(?= )|{_PUNCTUATION}")

_PLACEHOLDERS = """
    unknown, unknown artist, unknown artists, artist unknown, unknown album, unknown album artist,
    unknown performer, no artist, no album, artist, album, untitled, none, null, nan, n/a,
    not available, undefined, anonymous, traditional, va, various, various artist,
    various artists, inconnu, artiste inconnu, interprète inconnu, album inconnu, artistes divers,
    artistes variés, multi-interprètes, unbekannt, unbekannter künstler, unbekannter interpret,
    unbekanntes album, verschiedene, verschiedene interpreten, verschiedene künstler,
    diverse interpreten, desconocido, artista desconocido, intérprete desconocido,
    álbum desconocido, varios, varios artistas, artistas varios, vv.aa., desconhecido,
    artista desconhecido, álbum desconhecido, vários intérpretes, sconosciuto,
    artista sconosciuto, album sconosciuto, artisti vari, aa.vv., onbekend, onbekende artiest,
    onbekend album, diverse artiesten, okänd artist, okänt album, blandade artister,
    ukjent artist, ukjent album, ukendt kunstner, ukendt album, diverse artister,
    diverse kunstnere, tuntematon esittäjä, tuntematon albumi, eri esittäjiä, nieznany wykonawca,
    nieznany artysta, nieznany album, różni wykonawcy, neznámý interpret, neznámé album,
    ismeretlen előadó, bilinmeyen sanatçı, bilinmeyen albüm, çeşitli sanatçılar, неизвестен,
    неизвестный исполнитель, неизвестный альбом, разные исполнители, различные исполнители,
    невідомий виконавець, άγνωστος καλλιτέχνης, אמן לא ידוע, فنان غير معروف, 不明,
    不明なアーティスト, 不明なアルバム, アーティスト情報なし, ヴァリアス・アーティスト,
    オムニバス, 未知, 未知艺术家, 未知歌手, 未知专辑, 未知的演出者, 未知的專輯, 群星,
    알 수 없는 아티스트, 알 수 없는 음악가, 알 수 없는 앨범
"""
# Windows Media Player adds the time of ripping: "Unknown Album (3/14/2009 8:02:11 PM)".
_RIPPED_AT = re.compile(r"\(\d+[/.-]\d+[/.-]\d+ [^()]*\)$")
_NO_NAME = re.compile(r"[\s?_.,&+/\-–—()\[\]<>]*")


def artists_in(credits: Iterable[str | None]) -> list[frozenset[str]]:
    """Keys for the artists of each credit in a column. Tracks that share a key share an artist.

    "feat.", "vs.", ";" and " / " always divide a credit. "&", "," and the like may belong to one
    name, so the whole has a key, and so has each part that is a full name. A single word or a
    backing band has one only if it is also credited alone, and "His Orchestra" never has.

    >>> [sorted(keys) for keys in artists_in(["Sam & Dave", "Björk & Sam", "Bjork", "[unknown]"])]
    [['samdave'], ['bjork', 'bjorksam'], ['bjork'], []]
    """
    credits = list(credits)
    acts = {credit: _acts(_plain(credit or "")) for credit in set(credits)}
    distinct = set().union(*acts.values())
    alone = set(map(_key, distinct))
    keys = {act: _keys(act, alone) for act in distinct}
    return [frozenset().union(*(keys[act] for act in acts[credit])) for credit in credits]


def is_placeholder(name: str) -> bool:
    """Whether an artist's or album's name only says that there is none."""
    return _is_placeholder(_plain(name))


def _is_placeholder(plain: str) -> bool:
    return bool(_NO_NAME.fullmatch(plain)) or _key(_RIPPED_AT.sub("", plain)) in _placeholder_keys()


@cache
def _placeholder_keys() -> frozenset[str]:
    return frozenset(_key(_plain(name)) for name in _PLACEHOLDERS.split(","))


def _plain(name: str) -> str:
    """Without case, accents or extra spaces."""
    if not name.isascii():
        for encoding in ("cp1252", "latin-1"):  # UTF-8 that a tagger misread: "BeyoncÃ©"
            with suppress(UnicodeError):
                name = name.encode(encoding).decode()
    plain = unicodedata.normalize("NFKD", name).casefold().translate(_PLAIN_LETTERS)
    return " ".join(unicodedata.normalize("NFC", plain).split())


def _key(plain: str) -> str:
    """Letters and digits alone. The ids "1-23" and "12-3" stay apart, and "!!!" is a name."""
    return "-".join(_IGNORED.sub("", part) for part in _BETWEEN_DIGITS.split(plain)) or plain


def _split(plain: str, separator: re.Pattern[str]) -> list[str]:
    parts = (part.strip(" ()[]") for part in separator.split(plain))
    return [part for part in parts if not _is_placeholder(part)]


def _acts(credit: str) -> list[str]:
    """The pieces of a credit that are surely separate."""
    if _is_placeholder(credit):
        return []
    credit = _SUFFIX.sub(" ", credit)
    pieces = _split(credit, _BETWEEN)
    acts = pieces[:1] + [piece for piece in pieces[1:] if not _GENERIC.fullmatch(piece)]
    # Some exports turn every comma into a semicolon: "Earth; Wind & Fire".
    return [*acts, credit.replace(";", ",")] if len(pieces) > 1 and ";" in credit else acts


def _keys(act: str, alone: set[str]) -> set[str]:
    if not (parts := _split(act, _JOINING)):
        return set()
    keys = {_key(act)}
    if act.count(",") == 1:  # "Beatles, The", or "Bach, Johann Sebastian"
        keys.add(_key(" ".join(reversed(act.split(","))).strip()))
    if _LIKE_ONE_NAME.fullmatch(act) and not alone.issuperset(map(_key, parts)):
        return keys
    for number, part in enumerate(parts):
        is_full_name = " " in part and not (number and _BACKING.match(part))
        if (is_full_name or _key(part) in alone) and not _GENERIC.fullmatch(part):
            keys.add(_key(part))
    return keys
