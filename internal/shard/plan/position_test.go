package plan

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// keptSizes are those of the files that the kept position was saved over.
var keptSizes = []int64{900_000_000, 3_000, 0, 40_000_000, 250_000_000, 12_345, 70_000_000, 8_000_000}

func keptSuffix(file int) string { return []string{"", "", "", ".gz"}[file%4] }

func kept(t *testing.T, name string) (*Position, string) {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	position, err := Decode(stored)
	if err != nil {
		t.Fatal(err)
	}
	return position, string(stored)
}

// describe has all that decides the rows of a run and their order. It hashes the units, which may be thousands.
func describe(p *Plan, run Run) string {
	hash, units := sha256.New(), 0
	for number := run.First; number < run.End; number++ {
		split := p.Split(number)
		_, _ = fmt.Fprintln(hash, split.Window, split.Seed)
		for lane, own := range split.Lanes {
			for _, each := range own {
				_, _ = fmt.Fprintln(hash, lane, each.Path, each.Range.From, each.Range.To)
				for row := range int64(200) {
					_, _ = fmt.Fprint(hash, each.Stripe.Keeps(row+each.Phase))
				}
				units++
			}
		}
	}
	var rows []int64
	for i := range int64(3) {
		rows = append(rows, run.After(i+1).Skip-1)
	}
	return fmt.Sprintf("epoch %d, splits %d to %d, rows %v...: %d units, %x", p.epoch, run.First, run.End, rows, units, hash.Sum(nil)[:6])
}

// If this fails, saved positions would resume at other rows. Raise the version, and keep this one's meaning.
func TestVersion1ResumesToTheSameRows(t *testing.T) {
	position, _ := kept(t, "position-v1.json")
	files := listingOf(keptSuffix, keptSizes...)
	if difference := position.Files.Difference(files); difference != "" {
		t.Error(difference)
	}
	got := []string{fmt.Sprint(position.Epoch, position.FirstEpoch, position.Seed, position.Rows, position.Arguments)}
	for _, left := range position.Begun {
		p := New(files, left.Layout, position.Seed, left.Epoch)
		left = left.DealtFor(Demand{Members: 2, IsInStep: true}, func() *Plan { return p })
		got = append(got, fmt.Sprint(left.Layout.Method, " after ", left.Steps, " steps and ", left.BadRows, " bad rows"))
		for _, run := range slices.Concat(left.Shares...) {
			got = append(got, describe(p, run))
		}
	}
	want := []string{
		"3 2 14195525072311490898 31000000 map[features:5f0c1a7e shuffle:b5bea41b]",
		"dealt after 120 steps and 2 bad rows",
		"epoch 3, splits 1 to 2, rows [1234 1235 1236]...: 4 units, 1eee37b307a6",
		"epoch 3, splits 2 to 3, rows [0 1 2]...: 2 units, 625db6b597c3",
		"epoch 3, splits 3 to 4, rows [80 83 85]...: 2 units, 84d8076e2f1f",
		"epoch 3, splits 4 to 6, rows [0 1 2]...: 7 units, 57b2135dc7a2",
		"dealt after 0 steps and 0 bad rows",
		"epoch 4, splits 1 to 2, rows [1234 1235 1236]...: 8 units, 2f7a17f94bf2",
		"epoch 4, splits 2 to 3, rows [0 1 2]...: 8 units, e6ae2021cd84",
		"epoch 4, splits 3 to 4, rows [80 83 85]...: 6 units, d516836f298e",
		"epoch 4, splits 4 to 6, rows [0 1 2]...: 14 units, 5e13b135853c",
		"dealt after 0 steps and 0 bad rows",
		"epoch 5, splits 1 to 2, rows [1234 1235 1236]...: 0 units, 2699342b1071",
		"epoch 5, splits 2 to 3, rows [0 1 2]...: 3 units, cdb794527f58",
		"epoch 5, splits 3 to 4, rows [80 83 85]...: 0 units, 556546d2eeee",
		"epoch 5, splits 4 to 6, rows [0 1 2]...: 4 units, 9cee2b893e52",
		"scattered after 0 steps and 0 bad rows",
		"epoch 6, splits 1 to 2, rows [1234 1235 1236]...: 97 units, 7e4717225bbd",
		"epoch 6, splits 2 to 3, rows [0 1 2]...: 100 units, 1332bd52fe01",
		"epoch 6, splits 3 to 4, rows [80 83 85]...: 97 units, fbf9e52a7599",
		"epoch 6, splits 4 to 6, rows [0 1 2]...: 196 units, 420c042aca45",
		"sampled after 0 steps and 0 bad rows",
		"epoch 7, splits 1 to 2, rows [1234 1235 1236]...: 8 units, 69268d4f7116",
		"epoch 7, splits 2 to 3, rows [0 1 2]...: 8 units, 66028394819b",
		"epoch 7, splits 3 to 4, rows [80 83 85]...: 8 units, eabd09c99c43",
		"epoch 7, splits 4 to 6, rows [0 1 2]...: 16 units, 15f4c5f374a1",
		"sampled after 0 steps and 0 bad rows",
		"epoch 8, splits 1 to 2, rows [1234 1235 1236]...: 8 units, c8c82805f14b",
		"epoch 8, splits 2 to 3, rows [0 1 2]...: 8 units, 89719cdd40c5",
		"epoch 8, splits 3 to 4, rows [80 83 85]...: 8 units, a9b4f7f3d32d",
		"epoch 8, splits 4 to 6, rows [0 1 2]...: 16 units, f1f196352687",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestVersion2ResumesToTheSameRows(t *testing.T) {
	position, _ := kept(t, "position-v2.json")
	var got []string
	for _, left := range position.Begun[1:] {
		hash, p := sha256.New(), New(listingOf(plain, 30_000_000, 9_000_000), left.Layout, position.Seed, left.Epoch)
		for number := range left.Layout.Splits {
			for lane, units := range p.Split(number).Lanes {
				for _, each := range units {
					from, to := each.Portion.Bounds(100_003)
					_, _ = fmt.Fprintln(hash, lane, each.Path, from, to, each.Bytes())
				}
			}
		}
		got = append(got, fmt.Sprintf("%x", hash.Sum(nil)[:6]))
	}
	if diff := cmp.Diff([]string{"40f4208055d2", "765ecad9c455"}, got); diff != "" {
		t.Error(diff)
	}
	want := Anchors{"9c1185a5c5e9fc54", []Anchor{{Split: 4, Lane: 1, From: 26_000_000, Offset: 26_000_071, Position: 9}}}
	if diff := cmp.Diff(want, position.Anchors); diff != "" {
		t.Error(diff)
	}
}

func TestVersion1OfAStreamStillOpens(t *testing.T) {
	position, _ := kept(t, "position-v1-stream.json")
	want := &StreamPosition{Next: 9, Runs: []Run{{First: 3, End: 5, Skip: 700}, {First: 8, End: 9}}, Last: "/in/c"}
	if diff := cmp.Diff(want, position.Stream); diff != "" {
		t.Error(diff)
	}
}

func TestAPositionThatCannotBeTrustedIsRefused(t *testing.T) {
	_, stored := kept(t, "position-v1.json")
	for _, test := range []struct{ old, spoilt, want string }{
		{`"treadle-position"`, `"other"`, "not what a feed's state_dict() returns"},
		{`"version":1`, `"version":99`, "from a later release"},
		{`"epoch":3`, `"epoch":-3`, "out of range"},
		{`"splits":6`, `"splits":0`, "out of range"},
		{`"dealt"`, `"other"`, "out of range"},
		{`[2,3]`, `[2,300]`, "out of range"},
		{`[2,3]`, `[3,2]`, "out of range"},
		{`[2,3]`, `[2]`, "out of range"},
	} {
		if _, err := Decode([]byte(strings.Replace(stored, test.old, test.spoilt, 1))); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("with %s: got %v", test.spoilt, err)
		}
	}
}

func TestAChangedFileIsNamedAmongMany(t *testing.T) {
	sizes := slices.Repeat([]int64{1000}, 10_000)
	saved := listingOf(plain, sizes...).Digest()
	sizes[5432]++
	changed := listingOf(plain, sizes...)
	sizes[5432]--
	for want, files := range map[string]*unit.Listing{
		"/data/5432.csv has changed its size or time": changed,
		"/data/10000.csv is not among the files":      listingOf(plain, append(sizes, 1)...),
		"there were 10000 files, and there are now":   listingOf(plain, sizes[:9999]...),
	} {
		if got := saved.Difference(files); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
