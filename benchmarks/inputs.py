"""What the rows of `benchmarks.speed` work on. Each part is made when first needed."""

from functools import cached_property
from itertools import cycle, product

from benchmarks.measure import command
from genre_ray.workflows.demo import write_music
from genre_ray.workflows.synthetic import STYLES, compose
from tests.signals import encode


class Inputs:
    def __init__(self, work, options):
        self.work, self.tracks, self.musicnn = work, options.tracks, options.musicnn
        self._songs, self._labelled = options.songs, options.labelled
        self._unlabelled = options.unlabelled

    @cached_property
    def songs(self):
        """Each in the folder of its genre."""
        folder = self._songs or self.work / "songs"
        for style, artist in () if self._songs else product(STYLES, range(25)):
            (folder / style).mkdir(parents=True, exist_ok=True)
            waveform = compose(style, artist=artist, piece=0, seconds=75).repeat(2)
            encode(folder / style / f"{artist}.mp3", waveform, 44100, "libmp3lame", quality=3)
        return sorted(folder.absolute().rglob("*.mp3"), key=lambda song: song.name[::-1])

    @cached_property
    def labelled(self):
        """Labelled audio: the given source, or 400 generated tracks of 30 s."""
        folder = str(self.work / "music")
        return self._labelled or write_music(folder, artists=range(20), pieces=5, seconds=30)

    @cached_property
    def unlabelled(self):
        folder = str(self.work / "others")
        return self._unlabelled or write_music(folder, artists=range(20, 30), pieces=5, seconds=30)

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
        each = zip(self.excerpts(count, songs), cycle(self.songs), strict=False)
        rows = (f'"{song}",{offset},"{own.parent.name}"' for (song, offset), own in each)
        text = "\n".join(["path,offset,genre", *rows])
        (self.work / "tracks.csv").write_text(text, encoding="utf-8")
        return self.work / "tracks.csv"
