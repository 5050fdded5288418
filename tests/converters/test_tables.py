import csv

import pytest

import annot
from annot import Annotation, Box
from tests.support import boxes, errors_of, one_image, picture, put, text

FOX = [("a.jpg", "fox", 20.5, 30, 80, 70)]


@pytest.mark.parametrize(
    "table",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,fox,20.5,30,80,70",
        "Image Name;Label;X Min;X Max;Y Min;Y Max\na.jpg;fox;20,5;80;30;70",
        'file,class,x1,y1,x2,y2\n"C:\\photos\\a.jpg", fox ,"20,5",30,80,70',
        "Foxes of 2020\n\nexported today,,\nfile\tclass\tx1\ty1\tx2\ty2\n\t\t\t\t\t\na.jpg\tfox\t20.5\t30\t80\t70",
        "sep=;\nimage;label;x;y;width;height;\na.jpg;fox;20.5;30;59.5;40;",
        ",image_id,label,x_center,y_center,w,h\n0,a,fox,0.25125,0.5,0.2975,0.4",
        'image,label,bbox\na.jpg,fox,"[20.5, 30, 80, 70]"\nb.jpg,,',
        "images/a.jpg,20.5,30,80,70,fox",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/0306r,1,0.1025,0.4,0.3,0.7,0",
    ],
)
def test_tables_as_people_save_them(table):
    picture("data/images/a.jpg", (200, 100) if "bbox" not in table else (90, 80))
    put("data/class-descriptions-boxable.csv", "/m/0306r,fox\n")
    put("data/labels.csv", table)
    dataset = annot.read("data")
    assert boxes(dataset) == FOX
    assert dataset[0].annotations[0].score is None


def test_a_box_in_one_cell_that_fits_two_readings_is_refused():
    picture("data/a.jpg")
    put("data/labels.csv", 'image,label,bbox\na.jpg,fox,"[10, 10, 40, 40]"')
    with pytest.raises(annot.AmbiguityError, match="--box-format xywh"):
        annot.read("data")
    assert boxes(annot.read("data", box_format="xywh"))[0][2:] == (10, 10, 50, 50)


def test_bad_rows_are_listed():
    put(
        "a.csv",
        'Title\nfile,class,x1,y1,x2,y2\na.jpg,fox,1,2,3\na.jpg,fox,1,5,2,3,4\na.jpg,,1,2,3,4\na.jpg,fox,"1,234",2,3,4\na.jpg,"fox,1,2,3,4\n',
    )
    assert [line for _, line, _ in errors_of("a.csv")] == [3, 4, 5, 6, 7]


def test_text_that_is_not_utf8_names_the_cause():
    put("a.csv", "file,class,x1,y1,x2,y2\na.jpg,café,1,2,3,4".encode("cp1252"))
    assert errors_of("a.csv") == [
        (
            "a.csv",
            2,
            "this is not UTF-8 text; name its code page with --encoding, such as cp1252 or gbk",
        )
    ]


@pytest.mark.parametrize("format", ["csv", "openimages"])
def test_no_cell_is_a_formula(format):
    names = ["=1+1", "+cmd", "-2+3", "@sum"]
    extras = {"csv": {"=note": "=evil()"}}
    report = annot.write(
        one_image(*(Annotation(n, Box(1, 2, 3, 4), extras=extras) for n in names)), "out", format
    )
    for file in report.path.glob("*.csv"):
        assert not any(
            cell[:1] in tuple("=+-@") and cell != "-1"
            for row in csv.reader(text(file).splitlines())
            for cell in row
        )
    assert [(a.label, a.extras["csv"]["=note"]) for a in annot.read("out")[0].annotations] == [
        (n, "=evil()") for n in names
    ]
