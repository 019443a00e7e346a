"""What is where, for layouts that people publish. The pictures are empty files: a layout needs no pixels."""

import re
import shlex
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from lenet_cli.data.discovery.layout import find_layout
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.system.errors import LenetError
from tests.data.samples import write

PETS = "cat=3 dog=3"


def expand(pattern):
    """As a shell expands braces. `*` stands for three pictures, which a path that ends in `/` holds."""
    pattern = pattern + "*.jpg" if pattern.endswith("/") else pattern
    pieces = re.split(r"\{(.*?)\}", pattern.replace("*", "{1,2,3}"))
    return map("".join, product(*(each.split(",") if odd % 2 else [each] for odd, each in enumerate(pieces))))


def layout_of(*patterns, tables=None, **flags):
    for name in (name for pattern in patterns for name in expand(pattern)):
        write(Path("set", name), "")
    for name, text in (tables or {}).items():
        write(Path("set", name), text)
    return find_layout(Sources(**({"data_dir": "set"} | flags)), Needs(True, True))


def classes(layout):
    parts = layout.training, layout.validation, layout.test
    counts = (part and sorted(Counter(part.classes).items()) for part in parts)
    return tuple(each and " ".join(f"{name}={count}" for name, count in each) for each in counts)


@pytest.mark.parametrize(
    "pattern",
    [
        "{train,test}/{cat,dog}/",
        "{TRAINING,Testing}/{cat,dog}/",
        "{training-images,test-images}/{cat,dog}/",
        "{TrainSet,testset}/{cat,dog}/",
        "{train,test1}/{cat,dog}/",
        "{seg_train/seg_train,seg_test/seg_test}/{cat,dog}/",
        "{Final_Training,GTSRB test}/Images/{cat,dog}/",
        "pets v2/archive/{train,test}/{cat,dog}/",
        "images/{train,test}/data/{cat,dog}/",
        "{train,test}/pets/{cat,dog}/images/",
        "{cat,dog}/{train,test}/",
        "{cat,dog}/{.,test}/",
        "pets/{cat,dog}/{Train,Test}/images/",
        "{train,test}_{cat,dog}/",
        "{cat,dog}{Images,Test}/",
        "{cat,dog}{,_test}/",
        "{pets,pets_test}/{cat,dog}/",
        "{.,test}/{cat,dog}/",
        "{.,Test set}/{cat,dog}/",
        "{train,valid}/{cat,dog}/",
        "{train,VAL}/{cat,dog}/",
        "{.,val}/{cat,dog}/",
        "train_test_split/{train,test}/{cat,dog}/",
    ],
)
def test_a_training_and_a_test_set(pattern):
    layout = layout_of(pattern)
    assert classes(layout) == (PETS, None, PETS) and not layout.unused()
    assert all(re.search("(?i)test|val", str(file)) for file in layout.test.files)
    assert not set(layout.test.files) & set(layout.training.files)


@pytest.mark.parametrize(
    "names", ["train,val,test", "training,validation,evaluation", "a_train,a_dev,a_test"]
)
def test_a_validation_set(names):
    layout = layout_of(f"{{{names}}}/{{cat,dog}}/")
    assert classes(layout) == (PETS, PETS, PETS) and layout.validation.origin.name == names.split(",")[1]


@pytest.mark.parametrize(
    ("patterns", "unused"),
    [
        (["{cat,dog}/"], []),
        (["pets/pets/{cat,dog}/", "pets/cover.png"], ["pets/cover.png"]),
        (["train/{cat,dog}/", "test/"], ["test/"]),
        (["train/{cat,dog}/", "test/test/"], ["test/"]),
        (["train/{cat,dog}/", "test/unknown/"], ["test/"]),
        (["images/{cat,dog}/", "test/"], ["test/"]),
        (["{part1/cat/1,part1/dog/1,part2/cat/2,part2/cat/3,part2/dog/2,part2/dog/3}.jpg"], []),
        (["{cat,dog,unsure}/"], ["unsure/"]),
        (["{cat,dog,unlabeled}/", "notes.txt", "empty/readme"], ["empty/", "notes.txt", "unlabeled/"]),
        (["train/{cat,dog}/", "Meta/", "single_prediction/"], ["Meta/", "single_prediction/"]),
        (["pets/train/{cat,dog}/", "docs/"], ["docs/"]),
        (["{.,pets}/{cat,dog}/"], ["pets/"]),
        (["{cat,dog}/{images,masks}/"], ["cat/masks/", "dog/masks/"]),
        (["cat/{young/1,old/2,3}.jpg", "dog/"], []),
    ],
)
def test_only_a_training_set(patterns, unused):
    layout = layout_of(*patterns)
    assert classes(layout) == (PETS, None, None)
    assert unused is None or layout.unused() == [f"set/{name}" for name in unused]


@pytest.mark.parametrize(
    "names",
    [
        "bus,car,train",
        "bus,train",
        "invalid,valid",
        "labels,letters,photos",
        "empty,pred,prey",
        "data,depth,gt,samples,thumbnails",
        "masks,photos",
        "beaker,flask,test tube",
        "freight train,passenger train",
        "bullet train,test tube",
        "w,x,y",
        "chart,image,table",
        "drawings,photos",
        "cat_images,dog_images",
        "class1_images,class2_images",
        "Anil,Dev,Priya",
        "mask,no_mask",
    ],
)
@pytest.mark.parametrize("splits", [".", "{train,test}", "{.,test_set}"])
def test_classes_that_only_sound_like_something_else(names, splits):
    expected = " ".join(f"{name}=3" for name in names.split(","))
    assert classes(layout_of(f"{splits}/{{{names}}}/")) == (
        expected,
        None,
        None if splits == "." else expected,
    )


@pytest.mark.parametrize(
    ("patterns", "tables", "readings"),
    [
        (["control/{cat,dog}*.jpg", "test/"], {}, ["control=6 test=3"]),
        (["{cat,dog,test}/"], {}, ["cat=3 dog=3 test=3", PETS]),
        (["{cat,dog,images}/"], {}, ["cat=3 dog=3 images=3", PETS]),
        (["{cat,cat_test,dog}/"], {}, ["cat=3 cat_test=3 dog=3", PETS]),
        (["{cat,dog,samples/2023,samples/2024}/"], {}, ["cat=3 dog=3 samples=6", "2023=3 2024=3", PETS]),
        (["{control/a,control/b,test/c,test/d}/"], {}, ["control=6 test=6"]),
        (["{colour,grey}/{cat,dog}/"], {}, ["colour=6 grey=6", "cat=6 dog=6"]),
        (["pets/{cat,dog}/*{a,b}.jpg", "docs/1.png"], {}, ["docs=1 pets=12", "cat=6 dog=6"]),
        (
            ["monday/{a,b}.png", "tuesday/{c,d}.png"],
            {"meta.csv": "file,label\na,cat\nb,dog\nc,cat\nd,dog"},
            ["monday=2 tuesday=2", "cat=2 dog=2"],
        ),
    ],
)
def test_two_readings_are_refused_and_each_flag_gives_its_own(patterns, tables, readings):
    with pytest.raises(LenetError, match="more than one way") as refusal:
        layout_of(*patterns, tables=tables)
    flags = re.findall(r"--(\w+)=(\S+) gives", str(refusal.value))
    assert [classes(layout_of(**{flag: shlex.split(value)[0]}))[0] for flag, value in flags] == readings


@pytest.mark.parametrize("names", ["entrenamiento,validacion", "treino,teste", "训练集,测试集"])
def test_splits_in_another_language_are_offered_as_splits(names):
    larger, smaller = names.split(",")
    with pytest.raises(LenetError, match="more than one way") as refusal:
        layout_of(f"{larger}/{{cat,dog}}/", f"{smaller}/{{cat,dog}}/9.jpg")
    offered = re.search(r"--train_images=(\S+) --test_images=(\S+)", str(refusal.value)).groups()
    training, test = shlex.split(" ".join(offered))
    assert classes(layout_of(train_images=training, test_images=test)) == (PETS, None, "cat=1 dog=1")
    assert "--data_dir" not in str(refusal.value)


def test_many_pictures_outside_a_lone_training_folder_are_not_dropped():
    with pytest.raises(LenetError, match=r"12 images in no class's folder.*--exclude=bus,car") as refusal:
        layout_of("{bus,car}/{a,b}*.jpg", "train/{freight,passenger}/")
    (pattern,) = shlex.split(re.search(r"--label_pattern=(\S+)", str(refusal.value))[1])
    assert classes(layout_of(label_pattern=pattern))[0] == "bus=6 car=6 train=6"
    assert classes(layout_of(exclude="bus,car"))[0] == "freight=3 passenger=3"


@pytest.mark.parametrize(("forms", "offered"), [(".jpg,.png", "*.png"), (".png,_mask.png", "*_mask.png")])
def test_masks_beside_photos_are_refused_with_the_flag_that_leaves_them_out(forms, offered):
    with pytest.raises(LenetError, match=f"6 pictures come in several forms.*{re.escape(offered)}"):
        layout_of(f"{{cat,dog}}/*{{{forms}}}")
    assert classes(layout_of(exclude=offered))[0] == PETS


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({f"labels/{n}.txt": "0 0.5 0.5 0.7 0.7" for n in "123"}, "boxes for a detector"),
        ({"_annotations.coco.json": "{}"}, "boxes for a detector"),
        ({"a.csv": "file,class,xmin\n1.jpg,a,0\n1.jpg,b,9\n2.jpg,a,0"}, "a detector's boxes"),
        ({"a.csv": "file,label\n1.jpg,\n2.jpg,"}, "a.csv lists pictures, and has no labels"),
        ({"a.jsonl": "# labels"}, "row 1 is no JSON object"),
        ({"labels.xlsx": "PK"}, "workbook set/labels.xlsx"),
        ({"a.csv": "file,label\nx-1.jpg,a\nx-2.jpg,b"}, "lists 'x-1.jpg', and a picture is called '1.jpg'"),
    ],
)
def test_what_lies_beside_pictures_with_no_labels_is_named(tables, words):
    with pytest.raises(LenetError, match=words) as refusal:
        layout_of("images/", tables=tables)
    assert "--label_pattern" not in str(refusal.value)


@pytest.mark.parametrize("pattern", ["{cat,dog}/{.,masks}/", "{cat,dog}/{photos,masks}/"])
def test_a_folder_of_masks_inside_a_class_is_unused(pattern):
    assert classes(layout_of(pattern))[0] == PETS


@pytest.mark.parametrize(
    ("patterns", "offered"),
    [
        (["{cat,dog}/{,mask_}*.png"], "--exclude='mask_*.png'"),
        (["{rose,tulip}/{a,b}*.jpg", "old/{train,test}/{a,b}/"], "gives the classes old, rose, tulip"),
        (["{bus,dev,train}/"], "gives the classes bus, dev, train"),
        (["{valid,invalid,test}/"], "gives the classes invalid, test, valid"),
        (["{teste,treino}/{cat,dog}/"], "--train_images=set/treino --test_images=set/teste"),
    ],
)
def test_a_refusal_offers_what_was_meant(patterns, offered):
    with pytest.raises(LenetError, match=re.escape(offered)):
        layout_of(*patterns)


def test_no_pattern_is_offered_that_gives_a_class_to_every_few_pictures():
    with pytest.raises(LenetError, match="--label_pattern=REGEX"):
        layout_of(f"{{{','.join(map(str, range(80)))}}}_{{a,b,c}}x.jpg".replace("_", ""))


def test_several_sets_are_refused_until_one_is_named():
    with pytest.raises(LenetError, match=r"several sets \(set/birds/train, set/pets/train\)"):
        layout_of("pets/{train,test}/{cat,dog}/", "birds/{train,test}/{hen,owl}/")
    assert classes(layout_of(train_images="pets")) == (PETS, None, PETS)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train/{cat,dog}.*.jpg", PETS),
        ("images/{big_cat,dog}_*.jpg", "big_cat=3 dog=3"),
        ("id_*_label_{0,1}.png", "0=3 1=3"),
        ("{7,8}_*.png", "7=3 8=3"),
        ("0*-{cat,dog}.png", PETS),
        ("{cat,dog} (*).jpg", PETS),
    ],
)
def test_labels_in_names_get_a_pattern_that_works(names, expected):
    with pytest.raises(LenetError, match="6 pictures and no labels") as refusal:
        layout_of(names, "test1/")
    (pattern,) = shlex.split(re.search("--label_pattern=(.*?) gives", str(refusal.value))[1])
    assert classes(layout_of(label_pattern=pattern)) == (expected, None, None)


def test_a_pattern_gives_the_labels_and_a_list_the_test_set():
    tables = {"annotations/test.txt": "#Image CLASS-ID SPECIES BREED ID\ncat_3 1 1 1\ndog_3 2 2 1"}
    with pytest.raises(LenetError, match=r"may mean set/annotations/trimaps/cat_3.png or .* --exclude"):
        layout_of("{images,annotations/trimaps}/{cat,dog}_*.png", tables=tables, label_pattern="^(.+)_")
    layout = layout_of(label_pattern="^(.+)_", exclude="trimaps")
    assert classes(layout) == ("cat=2 dog=2", None, "cat=1 dog=1")


def test_a_lone_folder_is_not_enough_classes():
    with pytest.raises(LenetError, match=r"one class.*gives the classes cat, dog"):
        layout_of("pets/{cat,dog}*.jpg")


def test_a_pattern_labels_the_test_set_too_and_a_bad_one_is_explained():
    layout = layout_of("{train,test}/{cat,dog}*.jpg", "train/7.jpg", label_pattern="cat|dog")
    assert classes(layout) == (PETS, None, PETS) and layout.unused() == ["set/train/7.jpg"]
    with pytest.raises(LenetError, match="no regular expression"):
        layout_of(label_pattern="(cat")
    with pytest.raises(LenetError, match="no labels"):
        layout_of(label_pattern="bird")


LISTS = {
    "plain": "filename,label\n1.jpg,cat\n2.jpg,dog\n3.jpg,dog\n",
    "no header": "1.jpg cat\n2.jpg dog\n3.jpg dog\n",
    "ids": "id,breed\n1,cat\n2,dog\n3,dog\n",
    "label first": "cat\t1.jpg\ndog\t2.jpg\ndog\t3.JPG\n",
    "paths": "Path,Width,ClassId\nC:\\pets\\images\\1.jpg,9,cat\n./images/2.jpg,8,dog\n/x/3.jpg,7,dog\n",
    "one-hot": "filename, cat, dog\n1.jpg, 1, 0\n2.jpg, 0, 1\n3.jpg, 0, 1\n",
    "pandas": ",image,kind\n0,1.jpg,cat\n1,2.jpg,dog\n2,3.jpg,dog\n",
    "excel": "\ufeffMy pets;;\r\n\r\nFile;Notes;Label\r\n1.jpg;a, b;cat\r\n2.jpg;;dog\r\n3.jpg;;dog\r\n",
    "utf-16": "file\tlabel\r\n1.jpg\tcat\r\n2.jpg\tdog\r\n3.jpg\tdog\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize(
    ("folder", "table"), [("images", "train.csv"), (".", "a.txt"), ("my_pets", "x/b.csv")]
)
def test_a_table_lists_the_pictures(form, folder, table):
    layout = layout_of(f"{folder}/", tables={table: LISTS[form]})
    assert classes(layout) == ("cat=1 dog=2", None, None) and not layout.unused()


def test_a_list_may_be_named_by_a_flag():
    layout_of("images/", tables={"labels.csv": LISTS["plain"]})
    for flags in (
        {"train_images": "set/labels.csv"},
        {"train_images": "set/images", "train_labels": "set/labels.csv"},
    ):
        assert classes(layout_of(data_dir=None, **flags)) == ("cat=1 dog=2", None, None)


@pytest.mark.parametrize(
    ("pattern", "tables"),
    [
        ("images/{1,2,3,4}.jpg", {"train.csv": "1.jpg,a\n2.jpg,b", "test.csv": "3.jpg,b\n4.jpg,b"}),
        ("{1,2,3,4}.jpg", {"all.csv": "file,label,split\n1,a,train\n2,b,train\n3,b,test\n4,b,test"}),
        ("{train,test}/{1,2}.jpg", {"train/_c.csv": "1.jpg,a\n2.jpg,b", "test/_c.csv": "1.jpg,b\n2.jpg,b"}),
        ("{train,test}/{1,2}.jpg", {"trainLabels.csv": "1,a\n2,b", "test_labels.csv": "1,b\n2,b"}),
        ("{train,test}/{1,2}.jpg", {"l.csv": "train/1.jpg,a\ntrain/2.jpg,b\ntest/1.jpg,b\ntest/2.jpg,b"}),
        (
            "{train/a/1,train/b/2,val/images/3,val/images/4}.jpg",
            {"val/boxes.txt": "3.jpg b 0 9\n4.jpg b 1 8"},
        ),
    ],
)
def test_tables_give_a_test_set(pattern, tables):
    assert classes(layout_of(pattern, tables=tables)) == ("a=1 b=1", None, "b=2")


@pytest.mark.parametrize("name", ["sample_submission.csv", "mine.csv", "labels.csv"])
def test_answers_and_namesakes_do_not_label_the_test_set(name):
    text = (
        "id,label\n1,cat\n2,dog\n3,dog"
        if name == "labels.csv"
        else "ImageId,Label\ntest/1.jpg,a\ntest/2.jpg,b"
    )
    layout = layout_of("{train,test}/", tables={"train.csv": LISTS["plain"], name: text})
    assert classes(layout) == ("cat=1 dog=2", None, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,age,mood\n1.jpg,3,sad\n2.jpg,4,glad", "--label_column=age gives 3, 4; --label_column=mood"),
        ("file,label,class\n1.jpg,a,x\n2.jpg,a,y\n3.jpg,b,y", "--label_column=label.*--label_column=class"),
        ("1.jpg,cat\n2.jpg,dog\n1.jpg,dog", r"1 image in more than one class \(set/1.jpg\)"),
        ("file,a,b\n1.jpg,1,0\n2.jpg,0,1\n3.jpg,1,1", r"1 image with several labels \(set/3.jpg\)"),
        ("file,tags\n1.jpg,cat\n2.jpg,dog\n3.jpg,cat dog", "with several labels.*--label_column=tags"),
        (
            'file,tags\n1.jpg,"cat,in"\n2.jpg,"dog,in"\n3.jpg,"cat,out"',
            "with several labels",
        ),
        ("file,x,y\n1.jpg,3,5\n2.jpg,4,5\n3.jpg,4,6", "not clear which column"),
        ("file,label,label2\n1.jpg,a,x\n2.jpg,a,y\n3.jpg,b,y", "not clear which column"),
        ("file,kind,writer\n1.jpg,0,2\n2.jpg,1,0\n3.jpg,0,1\n4.jpg,1,2\n5.jpg,0,0", "not clear which column"),
        ("file,tags\n1.jpg,cat\n2.jpg,dog\n3.jpg,cat|fox", "with several labels"),
        ("file,tags\n1.jpg,cat\n2.jpg,dog\n3.jpg,\"['cat', 'fox']\"", "with several labels"),
        ("file,label\n1.jpg,cat\n2.jpg,dog\n9.jpg,dog", r"1 image listed and not there \(9.jpg\)"),
        ('file,label\n1.jpg,"cat\n2.jpg,dog\n3.jpg,dog', "row 2 has a quote that is never closed"),
        ("file;label\n1.jpg;Käse\n2.jpg;Möhre".encode("cp1252"), "not UTF-8.*--encoding=cp1252"),
    ],
)
def test_an_unclear_list_is_refused(text, words):
    with pytest.raises(LenetError, match=words):
        layout_of("./", tables={"train.csv": text})


def test_a_few_odd_rows_are_left_out_and_counted(caplog):
    rows = "".join(f"{n}.jpg,{n % 2},{1 - n % 2}\n" for n in range(2, 40))
    text = f"file,cat,dog\n0.jpg,0,0\n1.jpg,1,1\n99.jpg,1,0\n{rows}"
    layout = layout_of(f"{{{','.join(map(str, range(41)))}}}.jpg", tables={"a.csv": text})
    assert classes(layout)[0] == "cat=19 dog=19" and layout.unused() == [
        "set/0.jpg",
        "set/1.jpg",
        "set/40.jpg",
    ]
    for words in ("no label (set/0.jpg)", "several labels (set/1.jpg)", "not there (99.jpg)"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("n,image,choice\n7,/data/?d=x/a%201.jpg,Käse\n8,/x/a%202.jpg,Äpfel", {"label_column": "CHOICE"}),
        ("a 1.jpg,x,Käse\na 2.jpg,y,Äpfel", {"label_column": "3"}),
        ("file;label\na 1.jpg;Käse\na 2.jpg;Äpfel".encode("cp1252"), {"encoding": "cp1252"}),
        ('file,notes,label\na 1.jpg,"two\r\nlines",Käse\na 2.jpg,,"Äpfel\n"', {}),
    ],
)
def test_the_user_says_how_to_read_a_list(text, flags):
    assert classes(layout_of("x/a {1,2}.jpg", tables={"a.csv": text}, **flags))[0] == "Käse=1 Äpfel=1"


def test_folders_that_link_to_each_other_end():
    layout_of("{cat,dog}/")
    Path("set/cat/up").symlink_to("..")
    Path("set/cat/other").symlink_to("../cat")
    assert classes(layout_of())[0] == PETS


@pytest.mark.parametrize("names", ["odi,t20,test", "control,test", "memes,pictures", "labels,pred"])
def test_folders_that_both_splits_have_are_classes(names):
    expected = " ".join(f"{name}=3" for name in names.split(","))
    assert classes(layout_of(f"{{train,test}}/{{{names}}}/")) == (expected, None, expected)


@pytest.mark.parametrize("folder", ["HAM10000_images_part_", "batch", "train_", "images_00"])
def test_the_pieces_of_a_heap_are_no_classes(folder):
    with pytest.raises(LenetError, match="no labels"):
        layout_of(f"{folder}{{1/1,2/2,2/3}}.jpg")
    text = "lesion_id,image_id,dx,dx_type\nH7,1,cat,a\nH8,2,dog,b\nH9,3,dog,a"
    assert (
        classes(layout_of(tables={"metadata.csv": text, "sizes.csv": "file,width\n1,8\n2,9\n3,7"}))[0]
        == "cat=1 dog=2"
    )


@pytest.mark.parametrize(
    "tables",
    [
        {"meta/train.txt": "cat/1\ncat/2\ndog/1\ndog/2", "meta/test.txt": "cat/3\ndog/3"},
        {"all_train.txt": "\n".join(expand("{cat,dog}/")), "test.txt": "cat/3.jpg\ndog/3.jpg"},
        {"test.csv": "file\ncat/3.jpg\ndog/3.jpg"},
        {
            "a.csv": "file,fold\n"
            + "\n".join(f"{n},{'test' if '3' in n else 'train'}" for n in expand("{cat,dog}/"))
        },
        {"a.csv": "path,is_valid\n" + "\n".join(f"{n},{'3' in n}" for n in expand("{cat,dog}/"))},
    ],
)
def test_lists_may_give_only_the_splits(tables):
    assert classes(layout_of("images/{cat,dog}/", tables=tables)) == ("cat=2 dog=2", None, "cat=1 dog=1")


@pytest.mark.parametrize(
    "tables",
    [
        {"labels.txt": "1.jpg cat\n2.jpg sea lion\n3.jpg sea turtle"},
        {
            "metadata.jsonl": "\n".join(
                f'{{"file_name": "{n}.jpg", "label": "{name}"}}'
                for n, name in enumerate(["cat", "sea lion", "sea turtle"], 1)
            )
        },
    ],
)
def test_labels_with_spaces(tables):
    assert classes(layout_of("./", tables=tables))[0] == "cat=1 sea lion=1 sea turtle=1"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("samplesubmission.csv", "id,label\n4.jpg,cat\n5.jpg,cat"),
        ("test.csv", "id,label\n4.jpg,-1\n5.jpg,-1"),
        ("test.csv", "id,variety\n4.jpg,a\n5.jpg,b"),
    ],
)
def test_what_is_no_label_leaves_a_test_set_unlabelled(name, text):
    layout = layout_of("train/", "test/{4,5}.jpg", tables={"train.csv": LISTS["plain"], name: text})
    assert classes(layout) == ("cat=1 dog=2", None, None)


def test_a_refusal_shows_the_tree_as_it_was_understood():
    with pytest.raises(LenetError) as refusal:
        layout_of("train/{colour,grey}/{cat,dog}/", "test/")
    assert (
        "train/ is the train split, with the classes colour, grey, and the groups cat, dog inside them; "
        "test/ is the test split, with no class folders"
    ) in str(refusal.value)


@pytest.mark.parametrize("row", ["{}.jpg   {:<8}{}", "{}.jpg {} {}"])
@pytest.mark.parametrize("grades", [("0.25", "0.5"), ("good", "poor")])
def test_columns_with_spaces_between_them_are_not_joined(row, grades):
    text = "\n".join(row.format(n, grades[n % 2], ("oak", "ash")[n // 40]) for n in range(80))
    with pytest.raises(LenetError, match=r"--label_column=2 gives.*--label_column=3 gives ash, oak"):
        layout_of(f"{{{','.join(map(str, range(80)))}}}.jpg", tables={"a.txt": text})
    assert classes(layout_of(label_column="3"))[0] == "ash=40 oak=40"


def test_a_column_with_one_value_is_not_the_label():
    text = "file,camera,kind\n1.jpg,A,cat\n2.jpg,A,dog\n3.jpg,A,dog"
    assert classes(layout_of("./", tables={"a.csv": text}))[0] == "cat=1 dog=2"


@pytest.mark.parametrize("header", ["file,label\n", ""])
def test_a_list_may_still_be_being_labelled(header, caplog):
    rows = [f"{n}.jpg,{('cat', 'dog')[n % 2] if n >= 280 else ''}\n" for n in range(300)]
    layout = layout_of(f"{{{','.join(map(str, range(300)))}}}.jpg", tables={"a.csv": header + "".join(rows)})
    assert classes(layout)[0] == "cat=10 dog=10" and "280 images with an empty label" in caplog.text


def test_a_list_of_pictures_with_masks_is_refused_for_the_masks():
    layout = {"tables": {"kinds.csv": "id,label\n1,a\n2,b\n3,b"}, "train_labels": "set/kinds.csv"}
    with pytest.raises(LenetError, match=r"several forms.*--exclude='\*.png'"):
        layout_of("slides/*.{bmp,png}", data_dir=None, train_images="set/slides", **layout)
    assert (
        classes(layout_of(data_dir=None, train_images="set/slides", exclude="*.png", **layout))[0]
        == "a=1 b=2"
    )


@pytest.mark.parametrize("table", ["annotations/labels.csv", "labels.csv"])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_list_of_bare_names_is_not_taken_for_one_of_the_masks(table, is_named):
    flags = {"train_labels": f"set/{table}"} if is_named else {}
    with pytest.raises(LenetError, match="--exclude") as refusal:
        layout_of("images/", "annotations/trimaps/*.png", tables={table: LISTS["ids"]}, **flags)
    assert "--exclude=images leaves" not in str(refusal.value)
    assert {file.suffix for file in layout_of(exclude="trimaps", **flags).training.files} == {"jpg"}


def test_each_folder_may_have_a_list_of_the_same_names():
    tables = {"a/labels.csv": "1.jpg,cat\n2.jpg,dog", "b/labels.csv": "1.jpg,dog\n2.jpg,dog"}
    layout = layout_of("{a,b}/photos/{1,2}.jpg", tables=tables, label_column="2")
    assert classes(layout)[0] == "cat=1 dog=3"


@pytest.mark.parametrize(
    ("pattern", "offered"),
    [
        ("{cat,dog}/{.,gt}/", "gt"),
        ("{cat,dog}/{images,labels}/", "labels"),
        ("{train,test}/{cat,dog,images}/", "test/images,train/images"),
    ],
)
def test_the_offered_exclude_settles_a_refusal(pattern, offered):
    for number, name in enumerate(expand(pattern)):
        write(Path("set", name), str(number))
    with pytest.raises(LenetError, match=f"--exclude={offered} "):
        layout_of()
    assert classes(layout_of(exclude=offered))[0] == PETS


def test_a_class_called_valid_is_no_split_for_having_the_same_groups():
    with pytest.raises(LenetError, match="gives the classes invalid, valid"):
        layout_of("{valid,invalid}/{left,right}/")


def test_unlabelled_pictures_inside_a_class_are_unused():
    layout = layout_of("{cat,dog}/", "{cat,dog}/unlabeled/9.jpg")
    assert classes(layout)[0] == PETS and len(layout.unused()) == 2
    with pytest.raises(LenetError, match="unsure/ would be left unused"):
        layout_of("x/{train,test}/{sure,unsure}/", data_dir="set/x")


@pytest.mark.parametrize(
    "pattern", ["{A+,A-,McDonald,t-shirt}_{train,test}/", "{Train,Test} {A+,A-,McDonald,t-shirt}/"]
)
def test_a_class_keeps_its_name_when_the_split_is_cut_off(pattern):
    expected = "A+=3 A-=3 McDonald=3 t-shirt=3"
    assert classes(layout_of(pattern)) == (expected, None, expected)


@pytest.mark.parametrize(("test", "expected"), [("test", None), ("test_cat", "cat=3")])
def test_only_the_training_folders_may_name_every_class(test, expected):
    assert classes(layout_of(f"{{train_cat,train_dog,{test}}}/")) == (PETS, None, expected)


def test_pictures_of_the_same_names_and_sizes_are_no_copy():
    for number, name in enumerate(expand("{cat,cat/day2,dog}/")):
        write(Path("set", name), str(number))
    assert classes(layout_of("dog/{4,5,6}.jpg"))[0] == "cat=6 dog=6"


@pytest.mark.parametrize("mark", [" ", ","])
def test_a_list_with_no_header_may_have_a_column_of_splits(mark):
    text = "1.jpg a train\n2.jpg b train\n3.jpg b test\n4.jpg a test".replace(" ", mark)
    assert classes(layout_of("{1,2,3,4}.jpg", tables={"a.txt": text})) == ("a=1 b=1", None, "a=1 b=1")


def test_a_label_may_end_in_a_number_and_a_question_mark_is_not_empty():
    text = "1.jpg Boeing 707\n2.jpg Boeing 747\n3.jpg Boeing 747"
    assert classes(layout_of("./", tables={"a.txt": text}))[0] == "Boeing 707=1 Boeing 747=2"
    with pytest.raises(LenetError, match="1 image with no label"):
        layout_of(tables={"a.txt": "1.jpg,a\n2.jpg,b\n3.jpg,?"})
