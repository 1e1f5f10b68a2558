package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A guardedMemory lies between two pages that fault, so that a stray access crashes the test.
type guardedMemory []byte

func newGuardedMemory() guardedMemory {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 66*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		err = unix.Mprotect(memory[page:65*page], unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		panic(err)
	}
	return memory[page : 65*page : 65*page]
}

var inputs, outputs = sync.OnceValue(newGuardedMemory), sync.OnceValue(newGuardedMemory)

const maxInput = 4096

// atEdges copies text to each edge of the guarded memory, with padding that looks like more of it.
func atEdges(text, filling string) (placed [][]byte) {
	memory := inputs()
	for _, start := range []int{0, len(memory) - len(text) - Padding} {
		padding := memory[start+len(text):][:Padding]
		copy(memory[start:], text)
		for filled := copy(padding, filling); filled < Padding; filled *= 2 {
			copy(padding[filled:], padding[:filled])
		}
		placed = append(placed, memory[start:start+len(text):start+len(text)+Padding])
	}
	return placed
}

// roomFor gives an output that ends, with its slack, at a page that faults.
func roomFor[T any](count, slack int) []T {
	memory, size := outputs(), int(unsafe.Sizeof(*new(T)))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[len(memory)-max(count+slack, 1)*size])), count+slack)[:count]
}

var marks = Marks{',', '|', '"'}

func checkDelimiters(t *testing.T, text string, room int) {
	var want []uint32
	var findings Findings
	for i, c := range []byte(text) {
		switch {
		case c == ',' || c == '|':
			want = append(want, uint32(i))
		case c == '"':
			findings |= FoundQuote
		case c >= 0x80:
			findings |= FoundNonASCII
		}
	}
	for _, placed := range atEdges(text, ",\"\xff") {
		for v := range best + 1 {
			if got, want := v.firstMark(placed, marks), strings.IndexAny(text+",", `,|"`); got != want {
				t.Fatalf("variant %d, %q: the first mark is at %d, not %d", v, text, want, got)
			}
			places := roomFor[uint32](room, Slack)
			count, found := v.delimiters(placed, marks, places)
			if (count > room) != (len(want) > room) ||
				count <= room && (!slices.Equal(places[:count], want) || found != findings) {
				t.Fatalf("variant %d, %q, room for %d: got %d, %d", v, text, room, count, found)
			}
		}
	}
}

var wellQuoted = regexp.MustCompile(`^(("([^"]|"")*"|[^",|]*)[,|])*("([^"]|"")*"|[^",|]*)$`)

func TestDelimitersBetweenQuotesAreLeftOut(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	cells := []string{"", "a", `""`, `"a,b"`, `"""a""|"`, `"é\n"`, strings.Repeat("x", 61), `"` + strings.Repeat(",", 70) + `"`}
	for range 20000 {
		var text []byte
		var want []uint32
		for i := range 1 + random.IntN(12) {
			if i > 0 {
				want, text = append(want, uint32(len(text))), append(text, ",,|"[random.IntN(3)])
			}
			text = append(text, cells[random.IntN(len(cells))]...)
		}
		isChanged := len(text) > 0 && random.IntN(2) == 0
		if isChanged {
			text[random.IntN(len(text))] = `"",x`[random.IntN(4)]
		}
		room := max(len(want)+[]int{0, 0, 80, -1}[random.IntN(4)], 0)
		for _, placed := range atEdges(string(text), []string{`"`, ",", "\xff"}[random.IntN(3)]) {
			specified := make([]uint32, room)
			count, found := quotedDelimitersPortable(placed, marks, specified)
			if count <= room && (found&FoundStrayQuote == 0) != wellQuoted.Match(text) ||
				!isChanged && (count != min(len(want), room+1) || count <= room && !slices.Equal(specified[:count], want)) {
				t.Fatalf("%q, room for %d: got %d, %b", text, room, count, found)
			}
			places := roomFor[uint32](room, Slack)
			got, gotFound := best.quotedDelimiters(placed, marks, places)
			if (got > room) != (count > room) ||
				count <= room && (gotFound != found || !slices.Equal(places[:got], specified[:count])) {
				t.Fatalf("%q, room for %d: got %d, %b, want %d, %b", text, room, got, gotFound, count, found)
			}
		}
	}
}

func TestQuotesAreDroppedAndDoubledOnesHalved(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 20000 {
		var written, meant []string
		for range random.IntN(12) {
			var cell string
			for range random.IntN(4) {
				cell += []string{`"`, ",", "é", strings.Repeat("x", random.IntN(70))}[random.IntN(4)]
			}
			meant = append(meant, cell)
			if strings.ContainsAny(cell, `",`) || random.IntN(2) == 0 {
				cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
			written = append(written, cell)
		}
		text, want := strings.Join(written, ","), strings.Join(meant, ",")
		for v := range best + 1 {
			for _, placed := range atEdges(text, []string{`"`, "x"}[random.IntN(2)]) {
				if got := placed[:v.dropQuotes(placed, '"')]; string(got) != want {
					t.Fatalf("variant %d, %q: got %q", v, text, got)
				}
			}
		}
	}
}

func checkQuotedLineEnd(t *testing.T, text string) {
	want := len(text)
	if match := quotedLine.FindString(text); match != "" {
		want = len(match) - 1
	}
	for _, placed := range atEdges(text, "\"\n") {
		for v := range best + 1 {
			if got := v.quotedLineEnd(placed, ',', '"'); got != want {
				t.Fatalf("variant %d, %q: got %d, want %d", v, text, got, want)
			}
		}
	}
}

var quotedLine = regexp.MustCompile(`^(("[^"\r\n]*")*[^"\r\n,]*,)*("[^"\r\n]*")*[^"\r\n,]*[\r\n]`)

func TestColumnsAreInterleavedAndNothingElseIsWritten(t *testing.T) {
	const gap, untouched = 3, 0xee
	for _, size := range []int{1, 4, 8, 16} {
		for _, count := range []int{1, 7, 8, 9, 16, 19} {
			for _, rows := range []int{1, 7, 8, 63, 64, 65, 139} {
				stride, columns := count*size+gap, make([][]byte, count)
				want := bytes.Repeat([]byte{untouched}, rows*stride-gap)
				records := roomFor[byte](len(want), 0)
				copy(records, want)
				for i := range columns {
					columns[i] = make([]byte, rows*size)
					for at := range columns[i] {
						columns[i][at] = byte(31*i + at)
						want[at/size*stride+i*size+at%size] = columns[i][at]
					}
				}
				Interleave(records, stride, columns, size)
				if !bytes.Equal(records, want) {
					t.Fatalf("%d rows of %d columns of %d bytes differ", rows, count, size)
				}
			}
		}
	}
}

func TestPiecesOfEveryLengthAreConcatenated(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	text := make([]byte, 3000)
	for i := range text {
		text[i] = byte(random.Uint32())
	}
	placed := atEdges(string(text), "x")[1]
	for range 2000 {
		pieces, longest := make([][]byte, random.IntN(40)), 1<<random.IntN(12)
		for i := range pieces {
			end := len(placed) - random.IntN(2)*random.IntN(900)
			pieces[i] = placed[end-random.IntN(longest) : end]
		}
		want := bytes.Join(pieces, nil)
		out := roomFor[byte](len(want), 0)
		Concatenate(out, pieces)
		if !bytes.Equal(out, want) {
			t.Fatalf("%d pieces of under %d bytes differ", len(pieces), longest)
		}
		out = roomFor[byte](len(want), -len(want)&63*random.IntN(2))
		clear(out)
		CopyUncached(out, want)
		if !bytes.Equal(out, want) {
			t.Fatalf("a copy of %d bytes differs", len(want))
		}
	}
}

func TestCodesAreLookedUpOrRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	for range 3000 {
		entries := roomFor[uint32]([]int{0, 1, 7, 8, 30, 20_000}[random.IntN(6)], 0)
		for i := range entries[max(len(entries)-100, 0):] {
			entries[len(entries)-1-i] = random.Uint32()
		}
		codes, areValid := make([]int32, random.IntN(40)), true
		var want []uint32
		for i, code := 0, max(len(entries)-random.IntN(60), 0); i < len(codes); i, code = i+1, code+1 {
			codes[i] = int32(code)
			if random.IntN(20) == 0 {
				codes[i] = []int32{0, int32(len(entries) / 2), int32(len(entries)), -1, math.MinInt32}[random.IntN(5)]
			}
			if areValid = areValid && codes[i] >= 0 && int(codes[i]) < len(entries); areValid {
				want = append(want, entries[codes[i]])
			}
		}
		out := make([]uint32, len(codes))
		if LookUp32(out, entries, codes) != areValid || areValid && !slices.Equal(out, want) {
			t.Fatalf("%v among %d entries gave %v", codes, len(entries), out)
		}
	}
}

func TestCodesAreFoundAtEveryPlace(t *testing.T) {
	code := regexp.MustCompile(`([^0-9.+-]0|(^|[^eE])[+-]0|[0-9][eE])[0-9]`)
	random := rand.New(rand.NewPCG(7, 7))
	usual := []string{"0,", "10,", "-1.05,", "1e+5,", "1e-05,", "1E+00,", "é0,", "/:"}
	odd := []string{"", "0", "07", "-00", "+01", "e,07", "1e", "12E5", "\xb007"}
	for range 3000 {
		text := ""
		for range random.IntN(30) {
			text += usual[random.IntN(len(usual))]
		}
		text += odd[random.IntN(len(odd))] + usual[0][:random.IntN(3)]
		if got := MayHoldCode(atEdges(text, "07")[0]); got != code.MatchString(","+text) {
			t.Fatalf("%q: got %t", text, got)
		}
		for _, placed := range atEdges(text, "07,") {
			for v := range best + 1 {
				if got := v.codeAfter(placed) < len(text)-2; got != code.MatchString(text) {
					t.Fatalf("variant %d, %q: got %t", v, text, got)
				}
			}
		}
	}
}

func TestQuotedLinesOfEveryLength(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 10000 {
		var text []byte
		for range random.IntN(40) {
			text = append(text, []string{`"a,b",`, `"",`, `"a""b",`, "7,", ","}[random.IntN(5)]...)
		}
		text = append(text, "\r\n\"x"[random.IntN(3):]...)
		checkQuotedLineEnd(t, string(text))
		text[random.IntN(len(text))] = "\"\n\rx"[random.IntN(4)]
		checkQuotedLineEnd(t, string(text))
	}
}

func checkSmallIntegers(t *testing.T, text string, room int) {
	var want []uint16
	for cell := range strings.SplitSeq(strings.ReplaceAll(text, "|", ","), ",") {
		value, err := strconv.ParseUint(cell, 10, 16)
		want = append(want, uint16(value))
		if err != nil || len(cell) > 4 || len(want) > room {
			want = nil
			break
		}
	}
	for _, placed := range atEdges(text, []string{"0,", ",0", "7"}[len(text)%3]) {
		for v := range best + 1 {
			out := roomFor[uint16](room, Slack)
			count := v.smallIntegers(placed, marks, out)
			if (count < 0) != (want == nil) || count >= 0 && !slices.Equal(out[:count], want) {
				t.Fatalf("variant %d, %q, room for %d: got %v, want %v", v, text, room, out[:max(count, 0)], want)
			}
		}
	}
}

func checkSmallVarints(t *testing.T, packed string) {
	want, isSmall := []uint16{}, true
	for rest := []byte(packed); len(rest) > 0 && isSmall; {
		value, size := binary.Uvarint(rest)
		want = append(want, uint16(value))
		isSmall = size == 1 || size == 2
		rest = rest[max(size, 0):]
	}
	for _, placed := range atEdges(packed, []string{"\x01", "\xff"}[len(packed)%2]) {
		for v := range best + 1 {
			out := roomFor[uint16](len(packed), Slack)
			count := v.smallVarints(placed, out)
			if (count >= 0) != isSmall || isSmall && !slices.Equal(out[:count], want) {
				t.Fatalf("variant %d, %q: got %v, want %v", v, packed, out[:max(count, 0)], want)
			}
		}
	}
}

// checkFloats returns how many times a variant has declined one of a row's cells.
func checkFloats(t *testing.T, cells ...string) (declined int) {
	places, text := []uint32{math.MaxUint32}, strings.Join(cells, ",")
	for _, cell := range cells {
		places = append(places, places[len(places)-1]+1+uint32(len(cell)))
	}
	for _, placed := range atEdges(text, []string{"5", ".5", "e5", "-5"}[len(text)%4]) {
		for v := range best + 1 {
			out, before := roomFor[float32](len(cells), Slack), declined
			hasDeclined := v.floats(placed, places[:len(cells)], places[1:], '.', out)
			for i, got := range out {
				if math.IsNaN(float64(got)) {
					declined++
				} else if want, err := strconv.ParseFloat(cells[i], 32); err != nil ||
					math.Float32bits(got) != math.Float32bits(float32(want)) {
					t.Fatalf("variant %d, %q in %q: got %v, want %v, %v", v, cells[i], text, got, want, err)
				}
			}
			if hasDeclined != (declined > before) {
				t.Fatalf("variant %d, %q: got %v and %v", v, text, out, hasDeclined)
			}
		}
	}
	return declined
}

func checkDouble(t *testing.T, cell string) (declined int) {
	want, err := strconv.ParseFloat(cell, 64)
	for _, placed := range atEdges(cell, []string{"5", ".5", "e5", "-5"}[len(cell)%4]) {
		for v := range best + 1 {
			out := roomFor[float64](1, 0)
			if v.doubles(placed, []uint32{math.MaxUint32}, []uint32{uint32(len(cell))}, '.', out) &&
				math.IsNaN(out[0]) {
				declined++
			} else if err != nil || math.Float64bits(out[0]) != math.Float64bits(want) {
				t.Fatalf("variant %d, %q: got %v, want %v, %v", v, cell, out[0], want, err)
			}
		}
	}
	return declined
}

// checkNumber returns how often the cell has been declined as a float32.
func checkNumber(t *testing.T, cell string) (declined int) {
	declined = checkFloats(t, cell) + checkFloats(t, cell, "1", "-2.5", cell)
	checkDouble(t, cell)
	integer, integerErr := strconv.ParseInt(cell, 10, 64)
	for _, placed := range atEdges(cell, []string{"5", ".5", "e5", "-5"}[len(cell)%4]) {
		if got, ok := Integer(placed); ok && (integerErr != nil || got != integer) {
			t.Fatalf("%q: got the integer %d", cell, got)
		}
		checkRoutes(t, placed)
	}
	checkColumns(t, cell)
	return declined
}

// checkRoutes sends the one cell to the last row of a column, with the portable version as the oracle.
func checkRoutes(t *testing.T, cell []byte) {
	cells := &Cells{[]uint32{math.MaxUint32}, []uint32{uint32(len(cell))}}
	gap, vast := int64(-7), int64(math.MinInt64)
	for _, kind := range []struct {
		size            uint32
		least, greatest int64
		gap             *int64
	}{
		{1, 0, 255, nil}, {4, math.MinInt32, math.MaxInt32, &gap}, {8, math.MinInt64, math.MaxInt64, &vast},
		{24, 0, 0, nil},
	} {
		type result struct {
			count int
			out   [16]byte
		}
		var want result
		for v := range best + 1 {
			out := roomFor[byte](2*int(kind.size), 0)
			clear(out)
			route := []Route{{Out: unsafe.Pointer(&out[0]), Stride: int64(kind.size), Size: kind.size}}
			route[0].Accept(kind.least, kind.greatest, kind.gap)
			var count int
			if kind.size == 24 {
				route[0].Size = uint32(len(cell) % 2)
				count, out = v.strings(cell, cells, route, 1), out[24:][:min(len(cell)+2, 24)]
				isShort := len(cell) <= MaxShortString
				if (count == 1) != isShort ||
					isShort && string(out) != string([]byte{byte(4 * len(cell))})+string(cell)+"\x00" {
					t.Fatalf("variant %d, %q: got %d, %q", v, cell, count, out)
				}
				continue
			}
			got := result{count: v.integers(cell, cells, route, 1)}
			copy(got.out[:], out)
			if v == portable {
				want = got
			} else if got != want {
				t.Fatalf("variant %d, %q in %d bytes: got %v, want %v", v, cell, kind.size, got, want)
			}
		}
	}
}

// checkColumns puts the cell in one row of a column, with the portable version as the oracle.
func checkColumns(t *testing.T, cell string) {
	row, gap := len(cell)*7%ColumnCells, []int32{-7, Declined}[len(cell)%2]
	text := append(make([]byte, 0, 512), "0000000,"...)
	cells := Column{Places: append(make([]uint32, 0, 2*ColumnCells), Lead-1), Stride: 2}
	for i := range 2*ColumnCells - 1 {
		each := []string{"12", "-", "-3"}[i%4%3]
		if i == 2*row {
			each = cell
		}
		text = append(append(text, each...), ',')
		cells.Places = append(cells.Places, uint32(len(text)-1))
	}
	type result struct {
		integers         [ColumnCells]int32
		declinesIntegers bool
		hasOddZero       bool
		declinedStrings  uint32
		own, neighbour   [24]byte
		servedTiny       int
		tiny             [16]byte
	}
	for _, placed := range atEdges(string(text[:len(text)-1]), "7") {
		var want result
		for v := range best + 1 {
			integers := (*[ColumnCells]int32)(roomFor[int32](ColumnCells, 0))
			var got result
			got.declinesIntegers, got.hasOddZero = v.integerColumn(placed, cells, gap, integers)
			got.hasOddZero = got.hasOddZero && !got.declinesIntegers
			got.integers = *integers
			texts := (*[24*ColumnCells + 8]byte)(roomFor[byte](24*ColumnCells+8, 0))
			got.declinedStrings = v.stringColumn(placed, cells, uint32(gap&1), texts)
			if got.declinedStrings == 0 {
				copy(got.own[:], texts[24*row:][:len(cell)+2])
				copy(got.neighbour[:], texts[24*(row^1):][:4])
			}
			tiny := roomFor[byte](24*(ColumnCells+1), 0)
			routes := []Route{{Out: unsafe.Pointer(&tiny[0]), Stride: 24, Size: uint32(gap & 1)}}
			got.servedTiny = v.tinyStringColumns(placed, cells, routes, 1)
			if got.servedTiny == 1 {
				copy(got.tiny[:], tiny[24*(row+1):][:len(cell)+2])
			}
			if v == portable {
				want = got
			} else if got != want {
				t.Fatalf("variant %d, %q: got %+v, want %+v", v, cell, got, want)
			}
		}
	}
}

func entryOf(name string, kind byte, value []byte) string {
	size := byte(len(value))
	return string(slices.Concat([]byte{0x0a, byte(len(name)) + 8 + size, 0x0a, byte(len(name))}, []byte(name),
		[]byte{0x12, size + 4, kind, size + 2, 0x0a, size}, value))
}

var keyNames = []string{"a", "b", "12345678", "123456789", "1234567823456789", "declined", "", "a\x00"}

// keyTable is built once, since two of keyNames collide under every hash function, and so all are tried.
var keyTable = sync.OnceValues(func() (KeyTable, []*Key) { return NewKeyTable(keyNames) })

// checkScalars returns what the portable version has taken and stored.
func checkScalars(t *testing.T, entries string) (size int, values [8]uint64) {
	table, keys := keyTable()
	for _, placed := range atEdges(entries, entryOf("a", Int64List, []byte{1})) {
		var wantStamps [8]uint64
		for v := range best + 1 {
			var got, stamps [8]uint64
			for i, key := range keys {
				key.Out = unsafe.Pointer(&got[i])
				key.Stamp = &stamps[i]
				key.Kind = []uint64{Int64List, FloatList, Int64List, Int64List, Int64List, 0}[i%6]
			}
			if taken := v.scalars(placed, &table, 0, 9); v == portable {
				size, values, wantStamps = taken, got, stamps
			} else if taken != size || got != values || stamps != wantStamps {
				t.Fatalf("variant %d, %q: got %d, %v, %v; want %d, %v, %v",
					v, entries, taken, got, stamps, size, values, wantStamps)
			}
		}
	}
	return size, values
}

func TestScalars(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 5000 {
		number := random.Uint64() >> (8 + random.IntN(56))
		packed := binary.AppendUvarint(nil, number)
		index := []int{0, 2, 3, 4, 6}[random.IntN(5)]
		entries := []byte(entryOf("unwanted", 0x0a, []byte("x")) +
			entryOf("b", FloatList, []byte{1, 0, 0, 0}) +
			entryOf(keyNames[index], Int64List, packed))
		size, values := checkScalars(t, string(entries))
		if size != len(entries) || values[index] != number || values[1] != 1 {
			t.Fatalf("%q: took %d bytes, and stored %v", entries, size, values)
		}
		checkScalars(t, string(entries[:random.IntN(len(entries))]))
		entries[random.IntN(len(entries))] ^= 1 << random.IntN(8)
		checkScalars(t, string(entries))
	}
}

func TestEveryVariantOnRowsOfEveryLength(t *testing.T) {
	t.Logf("this CPU has variants 0 to %d", best)
	random := rand.New(rand.NewPCG(1, 1))
	for size := range 300 {
		for range 20 {
			var text, packed []byte
			greatest := []int{1, 10, 300, 10000}[random.IntN(4)]
			for len(text) < size || len(packed) < size {
				value := random.IntN(1 + random.IntN(greatest))
				text = fmt.Appendf(text, "%d%c", value, ",,,|"[random.IntN(4)])
				packed = binary.AppendUvarint(packed, uint64(value))
			}
			text, packed = text[:size], packed[:size]
			if size > 0 && random.IntN(2) == 0 {
				text[random.IntN(size)], packed[random.IntN(size)] = ",7\"-/:\x00\xb0"[random.IntN(8)], 0x80
			}
			delimiters := bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("|"))
			room := max(delimiters+[]int{1, 1, 0, -1, -50}[random.IntN(5)], 0)
			checkDelimiters(t, string(text), room)
			checkSmallIntegers(t, string(text), room)
			checkSmallVarints(t, string(packed))
		}
		checkDelimiters(t, strings.Repeat(",", size), size/2*(1+size%2*2))
		checkDelimiters(t, strings.Repeat("x", 3*size)+[]string{"", ",", "|", `"`}[size%4], 1)
		checkDelimiters(t, strings.Repeat(strings.Repeat("x", size/8)+",", 9), 9)
	}
}

func TestFloatsAreCorrectlyRoundedAndRarelyDeclined(t *testing.T) {
	random, declined := rand.New(rand.NewPCG(2, 2)), 0
	const rounds = 20000
	for range rounds {
		value := math.Float32frombits(random.Uint32N(0x7f800000))
		// The midpoint of two neighbours is where a careless parser goes wrong.
		between := new(big.Float).SetFloat64((float64(value) + float64(math.Nextafter32(value, math.MaxFloat32))) / 2)
		checkNumber(t, between.Text('e', 8+random.IntN(20)))
		checkNumber(t, between.Text('f', random.IntN(28)))
		usual := random.NormFloat64() * math.Pow10(random.IntN(6)-3)
		for _, format := range []string{"%.18e", "%.4f", "%.0f", "%.8G"} {
			declined += checkNumber(t, fmt.Sprintf(format, usual))
		}
		garbage := make([]byte, random.IntN(8))
		for i := range garbage {
			garbage[i] = "0019..eE-+,/"[random.IntN(12)]
		}
		checkNumber(t, string(garbage))
	}
	if declined > rounds/100 {
		t.Errorf("%d plain cells were declined", declined)
	}
}

func TestDoublesAreCorrectlyRounded(t *testing.T) {
	random, declined := rand.New(rand.NewPCG(5, 5)), 0
	for range 20000 {
		value := random.NormFloat64() * math.Pow10(random.IntN(300)-150)
		between := new(big.Float).SetPrec(54).Add(big.NewFloat(value), big.NewFloat(math.Nextafter(value, 0)))
		for _, cell := range []string{
			fmt.Sprint(value), fmt.Sprintf("%.18e", value),
			between.SetMantExp(between, -1).Text('e', 15+random.IntN(4)),
			fmt.Sprint(1<<53 + random.Uint64N(1<<56)), fmt.Sprint(1<<52+random.Uint64N(1<<52), ".5"),
			fmt.Sprintf("0.%0*d%d", random.IntN(24), random.Uint64()>>random.IntN(16), random.IntN(10)),
		} {
			checkDouble(t, cell)
		}
		declined += checkDouble(t, fmt.Sprint(random.NormFloat64()))
		declined += checkDouble(t, fmt.Sprintf("%.18e", random.NormFloat64()*1e20))
	}
	if declined > 0 {
		t.Errorf("%d plain cells were declined", declined)
	}
}

func TestFloatsInRowsOfEveryWidth(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	plain := []string{
		"0", "-0.0", "7", ".5", "-.25", "3.", "1.5e3", "1.25E-07", "-1.5e+30", "0.000000000000000000e+00",
		"1234567890123456.5",
	}
	for width := range 3 * 32 {
		row := make([]string, width+1)
		for i := range row {
			row[i] = plain[random.IntN(len(plain))]
		}
		if declined := checkFloats(t, row...); declined > 0 {
			t.Fatalf("%q: declined %d times", row, declined)
		}
		for range 100 {
			cell := []byte(plain[random.IntN(len(plain))])
			cell[random.IntN(len(cell))] = "019.eE-+/: \xb0"[random.IntN(12)]
			row[random.IntN(len(row))] = string(cell[:len(cell)-random.IntN(2)])
			checkFloats(t, row...)
		}
	}
}

func TestFloatsTakeADecimalComma(t *testing.T) {
	for v := range best + 1 {
		for count := 3; count <= 4; count++ {
			out := roomFor[float32](count, Slack)
			v.floats(atEdges("1,5;-2;1.5;4", "0")[1], []uint32{math.MaxUint32, 3, 6, 10}[:count],
				[]uint32{3, 6, 10, 12}[:count], ',', out)
			if got := fmt.Sprint(out[:3]); got != "[1.5 -2 NaN]" {
				t.Errorf("variant %d: got %s", v, got)
			}
		}
	}
}

func checkConvert[T Number](t *testing.T) {
	for size := range 70 {
		values, want, union := make([]uint16, size), make([]T, size), uint16(0)
		for i := range values {
			values[i] = uint16(i % 2)
			if i == size*2/3 {
				values[i] = 1 << (size % 14)
			}
			want[i], union = T(values[i]), union|values[i]
		}
		for _, convert := range []func([]T, []uint16) uint16{Convert[T], ConvertUncached[T]} {
			out := roomFor[T](size, size%3)
			clear(out)
			if bits := convert(out, values); bits != union || !slices.Equal(out, want) && uint16(T(union)) == union {
				t.Errorf("got %v and %#x, want %v", out, bits, want)
			}
		}
	}
}

func TestConvert(t *testing.T) {
	checkConvert[uint8](t)
	checkConvert[int32](t)
	checkConvert[int64](t)
	checkConvert[float32](t)
	checkConvert[float64](t)
}

func FuzzKernelsAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		entryOf("declined", 0, []byte{1}), entryOf("a", Int64List, []byte{1, 2}), "", "0", "-", "12345678", "123456789",
		"-999999999999999999", "9999999999999999999", "1.5e-7", "-.5", "1e", "1e+", "0e999", ".", "1.e3",
		"1\xb1", "16777217", "1e-45", "1.17549435e-38", "3.4028236e38", "1e5.", "1..", "0,00|1234,7", "\x80\x01\x7f",
		"0." + strings.Repeat("0", 28) + "1",
	} {
		f.Add(seed, uint8(4))
	}
	f.Fuzz(func(t *testing.T, text string, room uint8) {
		text = text[:min(len(text), maxInput)]
		checkDelimiters(t, text, int(room))
		checkQuotedLineEnd(t, text)
		checkSmallIntegers(t, text, int(room))
		checkSmallVarints(t, text)
		checkNumber(t, text)
		checkScalars(t, text)
	})
}
