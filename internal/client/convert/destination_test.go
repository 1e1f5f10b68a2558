package convert

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
)

const rows = "a,b\n1,2\n3,4\n"

var (
	overwriting = Options{Format: CSV, Overwrite: true}
	converted   = tree{"_SUCCESS": "", "part-00000": rows}
)

func TestOnlyAnOutputIsOverwrittenAndOnlyOnRequest(t *testing.T) {
	s := newWorkspace(t, tree{
		"in": rows, "file": "precious", "notes/a.txt": "", "project/part-list.txt": "", "project/src/main.go": "",
		"download/train-images-idx3-ubyte": "", "sets/clicks/part-00000": "", "sets/clicks/_SUCCESS": "",
		"photos/train/cat.jpg": "",
		"spark/part-00007":     "", "spark/.part-00007.crc": "", "spark/_SUCCESS": "", "spark/stray": "",
		"old/train/images/part-00000": "", "killed/_temporary-ABC/.part-00000.XYZ.tmp": "",
		"work/train/part-00000": "", "work/test/part-00000": "", "work/train.py": "", "linked/_SUCCESS": "",
	})
	must(0, os.Symlink(s.path("sets/clicks"), s.path("linked/train")))
	s.refuse("in file", overwriting, "is a file")
	for _, folder := range []string{"notes", "project", "download", "sets", "photos", "work", "linked"} {
		s.refuse("in "+folder, overwriting, "does not look like an earlier output")
	}
	s.refuse("in killed", Options{Format: CSV}, "still running or was killed")
	for _, folder := range []string{"spark", "old", "killed"} {
		s.refuse("in "+folder, Options{Format: CSV}, "give --overwrite")
		s.same(converted, s.convert("in "+folder, overwriting))
	}
	must(0, os.Mkdir(s.path("empty"), 0o777))
	s.same(converted, s.convert("in empty", Options{Format: CSV}))
}

func TestSetsAreNeverMixed(t *testing.T) {
	s := newWorkspace(t, tree{"in/train/a": rows, "in/valid/a": rows, "in/extra/a": rows})
	got := s.convert("in out", Options{Format: CSV})
	s.same([]string{rows, rows, rows},
		[]string{got["train/part-00000"], got["valid/part-00000"], got["extra/part-00000"]})
	s.put(tree{"in/loose": rows})
	s.refuse("in other", Options{Format: CSV}, "belongs to none of the sets")
}

func TestASourceIsNeverReplaced(t *testing.T) {
	s := newWorkspace(t, tree{
		"data/train/part-00000": rows, "data/_SUCCESS": "", "other/_SUCCESS": "", "elsewhere/part-00000": rows,
	})
	must(0, os.Symlink(s.path("data"), s.path("alias")))
	must(0, os.Symlink(s.path("data/train/part-00000"), s.path("link")))
	must(0, os.Symlink(s.path("elsewhere"), s.path("other/train")))
	for _, paths := range []string{
		"data data", "data/train data", "data/*/part-* data", "alias data", "data alias", "link data", "data .",
	} {
		s.refuse(paths, overwriting, "not even --overwrite replaces a source")
	}
	s.refuse("other/train other", overwriting, "not even --overwrite")
	for _, paths := range []string{"data data/new", "data alias/new/newer"} {
		s.refuse(paths, overwriting, "is inside the source")
	}
	s.same(converted, s.convert("data data2", overwriting))
}

func TestRemoteSpellingsOfAFolderAreAlike(t *testing.T) {
	for paths, want := range map[string]bool{
		"s3://b/data s3a://b/data/x": true, "hdfs:///data hdfs://nn:8020/data": true, "gs://b/ gs://b/x": true,
		"s3://b/data s3://c/data": false, "s3://b/data gs://b/data": false, "s3://b/data s3://b/data2": false,
		"hdfs://a/d hdfs://b/d": false,
	} {
		if outer, inner, _ := strings.Cut(paths, " "); locationOf(outer).contains(locationOf(inner)) != want {
			t.Errorf("%s: want %v", paths, want)
		}
	}
}

// The warning of rounding comes while the parts are being written, which lets a test act just then.
func TestTheOldOutputOutlivesAFailure(t *testing.T) {
	const rounded = "a\n0.123456789\n"
	s := newWorkspace(t, tree{"in": rounded, "huge": "a\n1\n1e+99\n", "out/part-00000": "old", "out/_SUCCESS": ""})
	s.refuse("huge out", Options{Format: TFRecord, Shards: 2, Overwrite: true},
		"nothing in "+s.path("out")+" was changed")

	for _, paths := range []string{"in out", "in new"} {
		var interrupt context.CancelFunc
		s.ctx, interrupt = context.WithCancel(t.Context())
		s.refuse(paths, Options{Format: TFRecord, Overwrite: true, Warn: func(string) {
			interrupt()
		}}, "run the same command")
		interrupt()
	}

	s.ctx = t.Context()
	err := s.try("in raced", Options{Format: TFRecord, Warn: func(string) {
		s.put(tree{"raced/part-r-00000": "another's"})
	}})
	s.same(tree{"part-r-00000": "another's"}, s.read("raced"))
	if err == nil {
		t.Error("an output that came meanwhile was no obstacle")
	}
}

// The remark on a column comes between the two readings.
func TestASourceThatChangesIsNoticed(t *testing.T) {
	for _, later := range []string{"a,b\n1,007\n", "a,b\n1,007\n2,1\n3,1\n"} {
		s := newWorkspace(t, tree{"in": "a,b\n1,007\n2,1\n"})
		err := s.try("in out", Options{Format: TFRecord, Warn: func(string) { s.put(tree{"in": later}) }})
		s.same(tree{"in": later}, s.read("."))
		if err == nil || !strings.Contains(err.Error(), "has changed") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAPipeIsRefused(t *testing.T) {
	s := newWorkspace(t, nil)
	must(0, syscall.Mkfifo(s.path("pipe"), 0o666))
	s.refuse("pipe out", Options{Format: CSV}, "save it to a file")
}
