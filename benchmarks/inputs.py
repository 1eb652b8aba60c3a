"""What the rows of `benchmarks.speed` work on. Each part is made when first needed."""

from functools import cached_property

from benchmarks.measure import command
from genre_ray.workflows.demo import write_music
from genre_ray.workflows.synthetic import STYLES, compose
from tests.signals import encode


class Inputs:
    def __init__(self, work, songs, labelled, tracks):
        self.work, self._songs, self._labelled, self.tracks = work, songs, labelled, tracks

    @cached_property
    def songs(self):
        if self._songs:
            return sorted(self._songs.absolute().glob("*.mp3"))
        pieces = {s: compose(s, artist=0, piece=0, seconds=180).repeat(2) for s in STYLES}
        return [
            encode(self.work / f"{s}.mp3", w, 44100, "libmp3lame", quality=3)
            for s, w in pieces.items()
        ]

    @cached_property
    def labelled(self):
        """Labelled audio: the given source, or 400 generated tracks of 30 s."""
        folder = str(self.work / "music")
        return self._labelled or write_music(folder, artists=range(20), pieces=5, seconds=30)

    @cached_property
    def features(self):
        command("extract", self.labelled, "--out", self.work / "labelled")
        return self.work / "labelled"

    @cached_property
    def model(self):
        command("finetune", self.features, "--out", self.work / "model", "--no-score")
        return self.work / "model"

    def excerpts(self, count, songs=None):
        """The songs in turn, each time at another offset near the usual one."""
        songs = songs or self.songs
        return [(songs[n % len(songs)], round(20 + 20 * n / count, 4)) for n in range(count)]

    def table(self, count, songs=None):
        rows = (f'"{song}",{offset}' for song, offset in self.excerpts(count, songs))
        (self.work / "tracks.csv").write_text("\n".join(["path,offset", *rows]), encoding="utf-8")
        return self.work / "tracks.csv"
