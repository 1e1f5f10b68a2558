package staging

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func TestResourcesLandWhereTonYPutsThem(t *testing.T) {
	inBothModes(t, func(u *user) {
		u.write("a.txt", "a")
		u.write("take#2.txt", "2")
		u.write("conf/deep/b.txt", "b")
		u.pack("c.zip", "in/c.txt", "c")
		u.pack("d.tgz", "d.txt", "d", "same.txt", "-> d.txt")
		flat := filepath.Dir(u.write("flat/e.txt", "e"))
		u.write("flat/nested/left-out.txt", "")
		spec := shipping("a.txt", "", " a.txt::sub/renamed ", "a.txt#alias", "take#2.txt", "conf/", "c.zip#ARCHIVE",
			"c.zip::both#archive", "d.tgz#spark", "file://"+flat, "a.txt")
		spec.Files = append(spec.Files,
			jobspec.FileList{Type: jobspec.Worker, Items: []string{"a.txt::mine", "a.txt"}},
			jobspec.FileList{Type: jobspec.ParameterServer, Items: []string{"take#2.txt::mine"}},
			jobspec.FileList{Type: jobspec.Evaluator, Items: []string{"for a type that the job lacks"}})
		manifest := u.stage(spec)
		want := map[string]string{
			"a.txt": "a", "sub/renamed": "a", "alias": "a", "take#2.txt": "2", "conf/deep/b.txt": "b",
			"c.zip/in/c.txt": "c", "both/in/c.txt": "c",
			"spark/d.txt": "d", "spark/same.txt": "d", "e.txt": "e",
		}
		for taskType, mine := range map[string]string{jobspec.Worker: "a", jobspec.ParameterServer: "2"} {
			want["mine"] = mine
			if diff := cmp.Diff(want, u.container(manifest, taskType)); diff != "" {
				u.Error(taskType, diff)
			}
		}
		fetched := fileNamed(manifest, "e.txt")
		if !u.local && (fetched.Path != flat+"/e.txt" || fetched.ModTime.IsZero()) {
			u.Errorf("a file with a scheme was uploaded: %+v", fetched)
		}
		if files := manifest.FilesFor(""); len(files) != 3 {
			u.Errorf("the master gets %v", files)
		}
	})
}

func TestOfTwoFilesWithOneNameTheLastWinsAndATypesOwnAboveAll(t *testing.T) {
	inBothModes(t, func(u *user) {
		for _, name := range []string{"a/x.jar", "a/_SUCCESS", "b/x.jar", "b/_SUCCESS", "c/x.jar"} {
			u.write(name, name)
		}
		for _, test := range []struct {
			own, shared         []string
			worker, ps, warning string
		}{
			{
				nil, []string{"file://" + u.home + "/a", "file://" + u.home + "/b"}, "b/x.jar", "b/x.jar",
				`b/_SUCCESS replaces a/_SUCCESS as "_SUCCESS", and likewise for 1 other name`,
			},
			{
				[]string{"b/x.jar"}, []string{"a/x.jar"}, "b/x.jar", "a/x.jar",
				`b/x.jar replaces a/x.jar as "x.jar" for worker tasks`,
			},
			{
				[]string{"a/x.jar"}, []string{"a/x.jar", "b/x.jar"}, "a/x.jar", "b/x.jar",
				`b/x.jar replaces a/x.jar as "x.jar"`,
			},
			{
				[]string{"c/x.jar", "a/x.jar"}, []string{"a/x.jar"}, "a/x.jar", "a/x.jar",
				`c/x.jar replaces a/x.jar as "x.jar" for worker tasks`,
			},
			{[]string{"a/x.jar"}, []string{"a/x.jar", "a/x.jar"}, "a/x.jar", "a/x.jar", ""},
		} {
			spec := running("true")
			spec.Files = []jobspec.FileList{{Type: jobspec.Worker, Items: test.own}, {Items: test.shared}}
			plan := u.plan(spec)
			check(u.T, plan.Stage(u.Context(), io.Discard))
			worker := u.container(plan.manifest, jobspec.Worker)["x.jar"]
			ps := u.container(plan.manifest, jobspec.ParameterServer)["x.jar"]
			warning := strings.ReplaceAll(strings.Join(plan.Warnings, "\n"), u.home+"/", "")
			if worker != test.worker || ps != test.ps || warning != test.warning {
				u.Errorf("%v: got %s, %s and %q", test, worker, ps, warning)
			}
		}
	})
}

func TestAFileNamedVenvZipIsTheEnvironmentUnlessThereIsOne(t *testing.T) {
	inBothModes(t, func(u *user) {
		zipped := u.pack("src/venv.zip", "bin/python", "implied")
		shipped := func(spec *jobspec.Spec) map[string]string {
			spec.Types[1].Command = "venv/bin/python"
			return u.container(u.stage(spec), jobspec.Worker)
		}
		among := running("true")
		among.Source = "src"
		for _, spec := range []*jobspec.Spec{
			shipping(zipped), shipping(u.pack("env.zip", "bin/python", "implied") + "::venv.zip"),
			shipping("file://" + u.home + "/src"), among,
		} {
			if diff := cmp.Diff(map[string]string{"venv/bin/python": "implied"}, shipped(spec)); diff != "" {
				u.Error(spec.Files, diff)
			}
		}
		beside := shipping(zipped)
		beside.Venv = u.pack("given.zip", "bin/python", "given")
		if files := shipped(beside); files["venv/bin/python"] != "given" || files["venv.zip"] == "" {
			u.Error(files)
		}
		nested := running("true")
		nested.Source = u.pack("src.zip", "venv.zip", "")
		if warnings := u.plan(nested).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "stays packed") {
			u.Error(warnings)
		}
	})
}

func TestAResourcesSourceMayHaveAnIPv6Address(t *testing.T) {
	for text, want := range map[string]resource{
		"hdfs://[::1]/a": {source: "hdfs://[::1]/a"}, "hdfs://[::1]/a::b": {source: "hdfs://[::1]/a", name: "b"},
	} {
		if got := parseResource(text); !slices.Equal(got, []resource{want}) {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func TestBadResourcesAreRefused(t *testing.T) {
	u := newUser(t)
	u.write("a.txt", "a")
	u.write("other/a.txt", "b")
	u.write("broken.zip", "not a zip")
	u.pack("env.zip", "bin/python", "")
	escaping := u.pack("escaping.tar", "../up", "")
	for item, want := range map[string]string{
		"missing.txt":                     "tony.containers.resources: cannot find missing.txt",
		"missing.zip#alias":               "cannot find missing.zip:",
		"::name":                          "the source is missing",
		"other::a.txt/inner":              "clashes with",
		"a.txt::venv":                     "clashes with env.zip as \"venv\", from --python_venv",
		"a.txt::../up":                    "must stay inside the container's folder",
		"a.txt::tmp/x":                    "YARN uses that name itself",
		"a.txt::__treadle__/x":            "one of Treadle's own",
		"a.txt::$HOME":                    `YARN cannot handle "$"`,
		"a.txt::b#archive":                "it is not a zip, tar or tar.gz file",
		"broken.zip#archive":              "cannot be read as a .zip file",
		"escaping.tar#archive":            "outside its folder",
		"file://" + escaping + "#archive": "outside its folder",
		"file://" + u.home + "/other::b":  "neither renamed nor unpacked",
		"/dev/null":                       "neither a file nor a folder",
	} {
		spec := shipping("a.txt", item)
		spec.Venv = "env.zip"
		for _, u.local = range []bool{true, false} {
			u.expectRefusal(spec, want)
		}
	}
}

func TestAMissingOptionalFileIsAWarning(t *testing.T) {
	spec := running("true")
	spec.Files = []jobspec.FileList{{Origin: "--hdfs_classpath", Items: []string{"gone.jar"}, Optional: true}}
	want := []string{"--hdfs_classpath: gone.jar is left out, because it does not exist"}
	if diff := cmp.Diff(want, newUser(t).plan(spec).Warnings); diff != "" {
		t.Error(diff)
	}
}

func TestAnEnvironmentIsStoredOncePerContent(t *testing.T) {
	inBothModes(t, func(u *user) {
		for _, name := range []string{"env.zip", "env.tar.gz", "env.tgz", "env.tar"} {
			spec := running("venv/bin/python")
			spec.Venv = u.pack(name, "bin/python3", name, "bin/python", "-> python3")
			line := u.plan(spec).Describe()[1]
			if !strings.HasPrefix(line, "./venv/ from "+spec.Venv) || !strings.HasSuffix(line, "not cached yet") {
				u.Error(line)
			}
			first := fileNamed(u.stage(spec), "venv")
			before, err := os.Stat(first.Path)
			check(u.T, err)

			check(u.T, os.Rename(name, "moved"))
			spec.Venv = "file://" + u.home + "/moved"
			line = u.plan(spec).Describe()[1]
			if !strings.HasSuffix(line, "already cached in "+filepath.Dir(first.Path)) {
				u.Error(line)
			}
			manifest := u.stage(spec)
			if after, err := os.Stat(fileNamed(manifest, "venv").Path); err != nil || !os.SameFile(before, after) {
				u.Errorf("%s was stored again: %v", name, err)
			}
			if got := u.container(manifest, jobspec.Worker)["venv/bin/python"]; got != name {
				u.Errorf("%s gave %q", name, got)
			}
		}
	})
}

func TestLargeFilesAndFoldersAreCachedUntilTheyChange(t *testing.T) {
	inBothModes(t, func(u *user) {
		u.write("data.bin", large)
		u.write("src/data.bin", large)
		spec := shipping("data.bin")
		spec.Source = "src"
		first, second := u.stage(spec), u.stage(spec)
		// The size and the mtime stay as they were.
		for _, name := range []string{"data.bin", "src/data.bin"} {
			info, err := os.Stat(name)
			check(u.T, err)
			u.write(name, "y"+large[1:])
			check(u.T, os.Chtimes(name, time.Time{}, info.ModTime()))
		}
		third := u.stage(spec)
		for _, name := range []string{"data.bin", jobmanifest.SourceName} {
			if before := fileNamed(first, name); before != fileNamed(second, name) || before == fileNamed(third, name) {
				u.Errorf("%v, %v, %v", before, fileNamed(second, name), fileNamed(third, name))
			}
		}
		files := u.container(third, jobspec.Worker)
		if files["data.bin"][0] != 'y' || files[jobmanifest.SourceName+"/data.bin"][0] != 'y' {
			u.Error("a task got the old content")
		}
	})
}

func TestAnUnchangedArchiveIsNotReadAgain(t *testing.T) {
	u := newUser(t)
	spec := running("venv/bin/python")
	spec.Venv = u.pack("env.tar", "bin/python", large)
	wasRead := func() bool { return u.plan(spec).items[1].Taken.IsZero() }
	later := u.clock
	u.clock = time.Now().Add(-time.Minute)
	u.stage(spec)
	if !wasRead() {
		t.Error("a file that could change and keep its times was trusted")
	}
	u.clock = later
	u.stage(spec)
	if wasRead() {
		t.Error("it was read again")
	}
	metadataFiles, _ := filepath.Glob(".cache/treadle/*/*" + filecache.MetadataSuffix)
	u.write(metadataFiles[0], "damaged")
	if !wasRead() {
		t.Error("damaged metadata was trusted")
	}
}

func TestAFileThatChangesAfterItWasHashedIsNotCached(t *testing.T) {
	inBothModes(t, func(u *user) {
		u.write("data.bin", large)
		plan := u.plan(shipping("data.bin"))
		u.write("data.bin", large+"more")
		err := plan.Stage(u.Context(), io.Discard)
		if !strings.Contains(fmt.Sprint(err), "changed while it was being read") || exists(plan.items[1].Path) {
			u.Error(err)
		}
	})
}

func TestAFolderThatChangesIsSentAsItIsByThen(t *testing.T) {
	inBothModes(t, func(u *user) {
		for _, data := range []string{"small", large} {
			u.write("src/data", data)
			u.write("src/log", "one")
			u.write("src/swap", "")
			plan := u.plan(shipping("src"))
			u.write("src/log", "one two")
			check(u.T, os.Remove("src/swap"))
			check(u.T, plan.Stage(u.Context(), io.Discard))
			files := u.container(plan.manifest, jobspec.Worker)
			if len(files) != 2 || files["src/log"] != "one two" || fileNamed(plan.manifest, "src").Cached {
				u.Errorf("%d files, and a log of %q", len(files), files["src/log"])
			}
		}
	})
}

func TestInspectingWritesNothing(t *testing.T) {
	u := newUser(t)
	spec := running("true")
	spec.Venv = u.pack("env.tar", "bin/python", large)
	u.plan(spec).Describe()
	if exists(".treadle") || exists(".cache") {
		t.Error("a folder was made")
	}
}

func TestTheBundleHasItsOptionalPartsOnce(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"bin/treadle", "bin/treadle-nvml", "_sitecustomize.py", "lib/libtreadle_client.so"} {
		u.write("wheel/treadle/"+name, name)
	}
	bundle, err := findBundle(filepath.Join(u.home, "wheel/treadle/bin/treadle"))
	check(t, err)
	manifest := &jobmanifest.Manifest{Spec: running("true"), Base: u.home}
	plan, err := newPlan(u.store, manifest, u.home).inspect(t.Context(), bundle, nil)
	check(t, err)
	entries := plan.items[0].Listing.Entries
	for name, wanted := range map[string]bool{
		"bin/treadle": true,
		strings.TrimPrefix(jobmanifest.NVML, "./"+jobmanifest.BundleName+"/"): true,
		"python/sitecustomize.py": true,
		"python/treadle/bin":      false,
	} {
		if _, present := entries[name]; present != wanted {
			t.Errorf("%s: %v", name, entries)
		}
	}
}

func TestARunningJobIsFoundByItsID(t *testing.T) {
	u := newUser(t)
	staged := u.stage(running("true"))
	jobs, histories := jobmanifest.Folders(staged.Spec, u.home, u.home)
	fetched, err := jobmanifest.Fetch(t.Context(), u.store, filepath.Join(jobs, staged.ID))
	if err != nil || fetched.Key != staged.Key || fetched.History != filepath.Join(histories, staged.ID) {
		t.Errorf("%+v, %v", fetched, err)
	}
	_, err = jobmanifest.Fetch(t.Context(), u.store, filepath.Join(jobs, "local_0_0"))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}
