import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_ray.corpus.artists import artists_in, is_placeholder


def share(first, second, *rest):
    keys = artists_in([first, second, *rest])
    return bool(keys[0] & keys[1])


@pytest.mark.parametrize(
    "form",
    [
        "{} feat. {}",
        "{} FEAT.{}",
        "{} ft {}",
        "{} (featuring {})",
        "{} [Ft. {}]",
        "{}; {}",
        "{};{}",
        "{} / {}",
        "{} & {}",
        "{}, {}",
        "{} x {}",
        "{} × {}",
        "{} vs. {}",
        "{} and {}",
        "{} (with {})",
        "{} w/ {}",
        "{}\x00{}",
    ],
)
@pytest.mark.parametrize("names", [("Ana Lima", "Bo Chen"), ("Ana", "Bo"), ("17", "0")])
def test_a_joint_credit_shares_an_artist_with_each_of_its_artists(form, names):
    joint = form.format(*names)
    assert all(share(joint, name) for name in names)
    assert not share(*names, joint)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The Beatles", "Beatles, The"),
        ("Beatles, The feat. Billy Preston", "BEATLES"),
        ("Bach, Johann Sebastian", "Johann Sebastian Bach"),
        ("Björk", "bjork"),
        ("Bjo\u0308rk", "Ｂｊöｒｋ"),
        ("BeyoncÃ©", "Beyonce"),
        ("MØ", "Mo"),
        ("AC/DC", "AC-DC"),
        ("Guns N’ Roses", "Guns n' Roses"),
        ("Simon & Garfunkel", "Simon and Garfunkel"),
        ("Earth; Wind & Fire", "Earth, Wind and Fire"),
        ("Sammy Davis; Jr.", "Sammy Davis Jr"),
        ("10,000 Maniacs", "10000 Maniacs"),
        ("Eddie Heywood and His Orchestra", "Eddie Heywood"),
        ("Bob Marley & The Wailers", "The Wailers"),
        ("Ana Lima & Bo Chen", "Cy Dunn/Ana Lima"),
        ("Ana feat. Coco", "Coco"),
        ("Ana feat. Bo", "Cy feat. Bo"),
        ("Little Feat feat. Bo", "Little Feat"),
        ("Little Feat & Bo Chen", "Little Feat"),
        ("Lil Nas X & Bo Chen", "Lil Nas X"),
        ("The Band", "Band, The"),
        ("The The", "the the"),
        ("!!!", "!!! feat. Bo"),
    ],
)
def test_one_artist_written_two_ways(first, second):
    assert share(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Xavier Cugat & His Orchestra", "Eddie Heywood & His Orchestra"),
        ("Ana Lima y Su Conjunto", "Bo Chen y Su Conjunto"),
        ("Ana Lima; His Big Band", "Bo Chen; His Big Band"),
        ("Ana Lima & The Band", "The Band"),
        ("Ana Lima & the Blue Notes", "Bo Chen & the Blue Notes"),
        ("Ana feat. Friends", "Bo feat. Friends"),
        ("Ana feat. Unknown", "Bo & Unknown Artist"),
        ("Unknown & Various", "Unknown & Various"),
        ("Earth, Wind & Fire", "Fire"),
        ("AC/DC", "DC"),
        ("Sam & Dave", "Chas & Dave"),
        ("Smith, John", "Doe, John"),
        ("Harry Connick; Jr.", "Sammy Davis; Jr."),
        ("Hank Williams, Jr.", "Hank Williams"),
        ("Little Feat & Bo Chen", "Little"),
        ("Daft Punk", "Punk"),
        ("artist_000123", "artist_000124"),
        ("1-23", "12-3"),
        ("कमल", "कोमल"),
        ("バンド", "ハント"),
        ("!!!", "???!"),
    ],
)
def test_strangers_share_nothing(first, second):
    assert not share(first, second)


def test_a_name_that_looks_like_one_band_is_divided_if_all_its_parts_are_artists():
    assert share("Ana, Bo & Cy", "Cy", "Ana", "Bo")
    assert share("Ana/Bo", "Ana", "Bo")


@pytest.mark.parametrize(
    "name",
    [
        "Unknown Artist",
        "[unknown]",
        "<Unknown>",
        "UNKNOWN_ARTIST",
        "Various Artists",
        "VA",
        "V.A.",
        "V/A",
        "N/A",
        "#N/A",
        "",
        "  ",
        "???",
        "-",
        "Artiste inconnu",
        "Unbekannter Künstler",
        "Vários Artistas",
        "Неизвестный исполнитель",
        "不明なアーティスト",
        "알 수 없는 아티스트",
        "Unknown Album",
        "Unknown Album (3/14/2009 8:02:11 PM)",
    ],
)
def test_a_placeholder_is_nobody(name):
    assert is_placeholder(name)
    assert artists_in([name, None]) == [frozenset()] * 2


@pytest.mark.parametrize(
    "name", ["0", "artist_000123", "Artist 1", "Unknown Mortal Orchestra", "X", "Nas", "Orchestra"]
)
def test_a_real_name_is_somebody(name):
    assert not is_placeholder(name)
    assert len(artists_in([name])[0]) == 1


@given(st.lists(st.text(" &,;/()andfet.xXé1") | st.text(), max_size=6))
def test_any_text_has_keys_that_do_not_depend_on_the_order_of_the_rows(credits):
    keys = artists_in(credits)
    assert keys == artists_in(reversed(credits))[::-1]
    assert all(key for found in keys for key in found)
