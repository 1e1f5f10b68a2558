package nodecache

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

const unpackScript = `mkdir -p "$0/lib/__pycache__" "$0/empty" && cd "$0" && ln -s lib/a.py link &&
echo aaa >lib/a.py && echo bbb >lib/b.py && echo old >lib/__pycache__/b.cpython-39.pyc &&
find . -type f -exec chmod 500 {} + -exec touch -t 200001010000 {} +`

// A node has one archive in its cache, and counts how often that is fetched.
type node struct {
	*testing.T
	original string
	fetches  int
}

func newNode(t *testing.T) *node {
	draft := t.TempDir()
	n := &node{T: t, original: filepath.Join(draft+"-entry", "files")}
	n.check(n.fetch(filepath.Join(draft, "files")))
	n.check(os.Rename(draft, filepath.Dir(n.original)))
	return n
}

func (n *node) check(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) fetch(target string) error {
	n.fetches++
	return exec.CommandContext(n.Context(), "sh", "-c", unpackScript, target).Run()
}

// start returns a new container's link to the archive, and a function that ends the container.
func (n *node) start(budget int64) (link string, end func()) {
	link = filepath.Join(n.TempDir(), "venv")
	n.check(os.Symlink(n.original, link))
	copier := &Copier{folder: link + "-copies", spent: copyBudget - budget}
	n.check(copier.CopyOrMirror(n.Context(), link, n.fetch))
	return link, func() {
		for _, lock := range copier.locks {
			n.check(unix.Close(lock))
		}
	}
}

func (n *node) run(folder, script string) {
	n.Helper()
	command := exec.CommandContext(n.Context(), "sh", "-ec", `cd -P "$0"; `+script, folder)
	if output, err := command.CombinedOutput(); err != nil {
		n.Fatalf("%v: %s", err, output)
	}
}

func (n *node) contentOf(folder string) map[string]string {
	content := map[string]string{}
	n.check(filepath.Walk(folder+"/", func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		description := info.Mode().Type().String()
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			description = info.Mode().String() + info.ModTime().String() + string(data)
		}
		target, _ := os.Readlink(path)
		content[path[len(folder):]] = description + target
		return nil
	}))
	return content
}

func (n *node) expect(folder string, want map[string]string, fetches int) {
	n.Helper()
	if diff := cmp.Diff(want, n.contentOf(folder)); diff != "" || n.fetches != fetches {
		n.Errorf("fetched %d times, want %d\n%s", n.fetches, fetches, diff)
	}
}

// awaitTick lets the file system's clock move on, as it does while a task starts.
func (n *node) awaitTick() {
	probe := filepath.Join(n.TempDir(), "probe")
	now := func() int64 {
		n.check(os.WriteFile(probe, []byte("x"), 0o600))
		var status unix.Stat_t
		n.check(unix.Stat(probe, &status))
		return status.Ctim.Nano()
	}
	for first, deadline := now(), time.Now().Add(time.Minute); now() == first; {
		if time.Now().After(deadline) {
			n.Fatal("the clock stands still")
		}
	}
}

func TestALaterTaskGetsWhatTheArchiveHolds(t *testing.T) {
	for script, isInPlace := range map[string]bool{
		"rm -f lib/a.py; rmdir empty":                                 false,
		"mv lib/a.py lib/c.py; mv lib moved; ln -s moved lib":         false,
		"mkdir -p new/deep; touch new/deep/x; chmod 0 new/deep new":   false,
		"rm -f link lib/a.py; mkdir lib/a.py; ln -s lib/b.py link":    false,
		"sed -i s/a/x/ lib/a.py; seq 9 >lib/__pycache__/a.pypy39.pyc": false,
		"mkdir empty/__pycache__; seq 9 >empty/__pycache__/x.y.pyc":   false,
		`chmod 0 lib; chmod 500 . ..`:                                 false,
		`chmod 700 lib; rm -rf "$PWD"`:                                false,
		"chmod +x lib/*.py; touch lib/b.py":                           false,
		`printf 'mark\1\0\0\0' >lib/__pycache__/a.cpython-39.pyc`:     false, // Python would not check it
		"chmod 700 lib/a.py; echo more >>lib/a.py":                    true,
		"chmod 700 lib/a.py; cp -p lib/b.py lib/a.py":                 true, // with the same size, time and mode
	} {
		t.Run(script, func(t *testing.T) {
			for _, budget := range []int64{0, copyBudget} {
				n := newNode(t)
				want, fetches := n.contentOf(n.original), 1
				link, end := n.start(budget)
				n.awaitTick()
				n.run(link, script)
				if isInPlace && budget == 0 {
					fetches++
				}
				beside, endBeside := n.start(budget)
				n.expect(beside, want, fetches)
				end()
				later, endLater := n.start(budget)
				n.expect(later, want, fetches)
				endBeside()
				endLater()
				n.check(removeAll(filepath.Dir(link)))
			}
		})
	}
}

func TestRunningTasksDoNotSeeEachOthersChanges(t *testing.T) {
	n := newNode(t)
	want := n.contentOf(n.original)
	first, endFirst := n.start(0)
	defer endFirst()
	second, endSecond := n.start(0)
	defer endSecond()
	n.run(first, "mv lib moved; touch new")
	n.expect(second, want, 1)
}

func TestTheBytecodeOfUnchangedModulesIsKept(t *testing.T) {
	n := newNode(t)
	link, end := n.start(0)
	n.run(link, `cd lib/__pycache__; printf 'mark\0\0\0\0' | tee a.cpython-39.pyc >b.tmp; mv -f b.tmp b.cpython-39.pyc`)
	want := n.contentOf(link)
	end()
	link, end = n.start(0)
	defer end()
	n.expect(link, want, 1)
}

func TestWhatWasChangedBeforeItHadAnIndexIsFetchedAgain(t *testing.T) {
	n := newNode(t)
	want := n.contentOf(n.original)
	n.awaitTick()
	n.run(n.original, "rm -f lib/a.py")
	refusal := errors.New("storage is down")
	if err := Restore(t.Context(), n.original, func(string) error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("got %v, want the fetch's error", err)
	}
	link, _ := n.start(copyBudget)
	n.expect(link, want, 2)
}
