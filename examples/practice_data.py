"""Make the pictures that the tutorial and the guides use, in the working folder.

    python practice_data.py parts new

None of them is a real photo. The machine parts are drawn, and the handwriting comes from MNIST's test set.
Every set has a fixed seed, so you get the same pictures as the manual.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from lenet_cli.data.downloads import BUNDLED_MNIST

SIDE = 160  # of a picture of a part, in pixels
KINDS = ("gear", "nut", "washer")


def make_parts(random):
    """Gears, nuts and washers, in a folder for each class."""
    for kind in KINDS:
        for number in range(1, 31):
            save(part_photo(kind, random), f"parts/{kind}/{kind}_{number:02}.jpg")


def make_messy(random):
    """The same pictures, of which three are in the wrong folder on purpose."""
    wrong_folder = {"gear_07.jpg": "washer", "nut_12.jpg": "gear", "washer_21.jpg": "gear"}
    for kind in KINDS:
        for number in range(1, 31):
            name = f"{kind}_{number:02}.jpg"
            save(part_photo(kind, random), f"messy/{wrong_folder.get(name, kind)}/{name}")


def make_more(random):
    """More pictures of the three classes, and a fourth class."""
    for kind in KINDS:
        for number in range(31, 41):
            save(part_photo(kind, random), f"more/{kind}/{kind}_{number}.jpg")
    for number in range(1, 31):
        save(part_photo("screw", random), f"more/screw/screw_{number:02}.jpg")


def make_checked(random):
    """A test set, in which every label is right."""
    for kind in KINDS:
        for number in range(101, 131):
            save(part_photo(kind, random), f"checked/{kind}/{kind}_{number}.jpg")


def make_new(random):
    """Pictures to classify. The screw and the note are of no class in `parts`."""
    for kind in KINDS:
        for letter in "abc":
            save(part_photo(kind, random), f"new/{kind}_{letter}.jpg")
    clear_case = np.random.default_rng(11)  # the guides show this screw as `unsure`, which not every one is
    save(part_photo("screw", clear_case), "new/screw.jpg")
    save(paper_photo(written_number("42", random), random), "new/note.jpg")


def make_frames(random):
    """Larger pictures with numbered names, which OpenCV reads as it reads a camera."""
    for number, kind in enumerate(["gear", "nut", "washer", "screw"], 1):
        save(part_photo(kind, random).resize((480, 480)), f"frames/{number:02}.jpg")


def make_numbers(random):
    """Handwritten numbers on paper."""
    for name, number in {"digit": "7", "year": "2048", "postcode": "90513"}.items():
        save(paper_photo(written_number(number, random), random), f"numbers/{name}.jpg")


def make_my_digits(random):
    """The digits of one writer, who crosses each 7, slashes each 0, and gives each 1 a flag and a foot."""
    extra_strokes = {
        0: [(21, 3, 7, 25)],
        1: [(15, 4, 6, 13), (7, 23, 21, 23)],
        7: [(7, 17, 23, 15)],
    }
    images, labels = mnist_test_set()
    for digit in range(10):
        chosen = random.choice(images[labels == digit], 30, replace=False)
        for number, image in enumerate(chosen, 1):
            ink = Image.fromarray(image)
            for stroke in extra_strokes.get(digit, []):
                ImageDraw.Draw(ink).line((stroke + random.integers(-1, 2, 4)).tolist(), fill=255, width=2)
            save(paper_photo(np.asarray(ink), random), f"my_digits/{digit}/{number:02}.jpg")


def outline(kind):
    """Return the corners of a part as complex numbers, with the part's centre at 0 and a radius of 1."""
    if kind == "screw":
        thread = [x + (0.13 + 0.08 * (i % 2)) * 1j for i, x in enumerate(np.linspace(-0.7, 0.9, 18))]
        upper_half = np.array([-1 + 0.45j, -0.7 + 0.45j, *thread, 1.1])
        return np.concatenate([upper_half, upper_half[::-1].conj()])
    radii = {"gear": [1, 1, 0.78, 0.78] * 10, "nut": [1] * 6, "washer": [1] * 48}[kind]
    return radii * np.exp(2j * np.pi * np.arange(len(radii)) / len(radii))


def part_photo(kind, random):
    """Draw one part on a scratched table, at a random place, size and angle."""
    stains = random.uniform(20, 100, 3) + random.uniform(0, 35, (5, 5, 1))
    picture = Image.fromarray(stains.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for _ in range(3):
        draw.line(random.uniform(0, SIDE, 4).tolist(), fill=(120, 120, 120))

    centre = complex(*random.uniform(0.3, 0.7, 2)) * SIDE
    radius = random.uniform(0.08, 0.33) * SIDE
    turn = np.exp(2j * np.pi * random.random())
    metal = tuple((random.integers(150, 220) + random.integers(-20, 21, 3)).tolist())
    shapes = [(outline(kind), metal)]
    if kind != "screw":
        shapes.append((outline("washer") * random.uniform(0.3, 0.5), (35, 35, 35)))  # the hole
    for corners, colour in shapes:
        placed = centre + radius * turn * corners
        draw.polygon([(corner.real, corner.imag) for corner in placed], fill=colour)
    return with_blur_and_grain(picture, random)


def mnist_test_set():
    """Return the 28x28 images and their labels. The numbers 16 and 8 are the sizes of the files' headers."""
    images = gzip.decompress((BUNDLED_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((BUNDLED_MNIST / "t10k-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images[16:], np.uint8).reshape(-1, 28, 28), np.frombuffer(labels[8:], np.uint8)


def written_number(number, random):
    """Put a handwritten digit for each character of `number` in a row, as white ink on black."""
    images, labels = mnist_test_set()
    return np.hstack([random.choice(images[labels == int(digit)]) for digit in number])


def paper_photo(ink, random):
    """Turn white ink on black into a larger picture of blue ink on unevenly lit paper."""
    padded = Image.fromarray(np.pad(ink, 6))
    enlarged = padded.resize((3 * padded.width, 3 * padded.height), Image.Resampling.BICUBIC)
    paper = Image.new("RGB", enlarged.size, (240, 235, 220))
    paper.paste((30, 40, 110), mask=enlarged)
    light = np.linspace(*random.uniform(0.7, 1, 2), paper.width)[:, None]
    lit = np.asarray(paper) * light
    return with_blur_and_grain(Image.fromarray(lit.astype(np.uint8)), random)


def with_blur_and_grain(picture, random):
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 2.2))))
    grainy = blurred + random.normal(0, 3, blurred.shape)
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8))


def save(picture, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=90)


SETS = {  # the name of the folder: its function and its seed
    "parts": (make_parts, 1),
    "messy": (make_messy, 1),
    "more": (make_more, 2),
    "checked": (make_checked, 3),
    "new": (make_new, 4),
    "numbers": (make_numbers, 5),
    "my_digits": (make_my_digits, 6),
    "frames": (make_frames, 7),
}


def main():
    parser = argparse.ArgumentParser(description="Make practice pictures in the working folder.")
    parser.add_argument("folders", nargs="+", choices=SETS)
    for folder in parser.parse_args().folders:
        if Path(folder).exists():
            print(f"{folder} exists already, and was left as it is")
            continue
        make, seed = SETS[folder]
        make(np.random.default_rng(seed))
        print(f"Made {len(list(Path(folder).rglob('*.jpg')))} pictures in {folder}")


if __name__ == "__main__":
    main()
