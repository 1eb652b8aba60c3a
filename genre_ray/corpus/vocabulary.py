"""Names of genres and moods: the evidence that a folder is a class and not an artist."""

import re
import unicodedata
from collections.abc import Collection

from genre_ray.corpus.spelling import spelling_key

_ID3V1 = """
    blues classicrock country dance disco funk grunge hiphop jazz metal newage oldies other pop
    r&b rap reggae rock techno industrial alternative ska deathmetal pranks soundtrack
    eurotechno ambient triphop vocal jazz+funk fusion trance classical instrumental acid house
    game soundclip gospel noise alternativerock bass soul punk space meditative instrumentalpop
    instrumentalrock ethnic gothic darkwave technoindustrial electronic popfolk eurodance dream
    southernrock comedy cult gangstarap top40 christianrap pop/funk jungle nativeamerican
    cabaret newwave psychedelic rave showtunes trailer lofi tribal acidpunk acidjazz polka retro
    musical rock&roll hardrock
""".split()  # noqa: SIM905
_OTHERS = """
    acoustic afrobeat afrobeats americana bachata baroque bebop bluegrass bollywood bossanova
    breakbeat carnatic celtic chacha chamber chanson chill chillout chiptune choral classic
    classica classique clasica cumbia dancehall dnb downtempo drill drone drum&bass dub dubstep
    easylistening edm electro electronica electronique emo experimental fado flamenco folk
    folklore forro garage grime hardcore hardstyle hindustani idm indie international jive jpop
    klassik kpop latin latino lounge mambo merengue minimal mpb opera orchestral quickstep
    reggaeton renaissance romantic rumba salsa samba schlager sertanejo shoegaze soundtracks
    speech spoken swing synthpop synthwave tango trap variete volksmusik waltz world
    alt black contemporary death deep doom hard heavy modern music nu old post power prog
    progressive roll smooth soft tech thrash traditional
    aggressive angry calm dark dramatic energetic epic happy joyful melancholic neutral party
    peaceful relaxed relaxing sad tender tense upbeat
""".split()  # noqa: SIM905
_KNOWN = frozenset(map(spelling_key, _ID3V1 + _OTHERS))


def id3_name(number: str | None) -> str | None:
    """The name of an ID3v1 genre. 0 is blues; 255 is the standard's "none"."""
    if not number or not number.isdecimal() or int(number) == 255:
        return None
    return _ID3V1[int(number)] if int(number) < len(_ID3V1) else f"id3-{number}"


def is_genre(name: str) -> bool:
    """Whether the name, or else each of its words, is known: "Deep House" is, "Daft Punk" not."""
    letters = unicodedata.normalize("NFD", name)
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    words = re.findall(r"[^\W\d_]+", plain.casefold())
    is_phrase = bool(words) and _KNOWN.issuperset(words)
    return is_phrase or spelling_key(plain) in _KNOWN or "".join(words) in _KNOWN


def mostly_genres(names: Collection[str]) -> bool:
    return 2 * sum(map(is_genre, names)) >= len(names) > 0
