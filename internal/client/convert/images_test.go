package convert

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/tfrecord"
)

var setSizes = map[string]int{"train": 7, "test": 3}

func digit(set string, row int) (label int, pixels []byte) {
	for i := range mnistPixels {
		pixels = append(pixels, byte(i*(row+1)+len(set)))
	}
	return (3*row + len(set)) % 10, pixels
}

func mnistFiles(prefix, suffix string, pack func(string) string) tree {
	files := tree{}
	for set, name := range map[string]string{"train": "train", "test": "t10k"} {
		var images, labels []byte
		for row := range setSizes[set] {
			label, pixels := digit(set, row)
			images, labels = append(images, pixels...), append(labels, byte(label))
		}
		files[prefix+name+"-images-idx3-ubyte"+suffix] = pack(arrayOf(string(images), uint32(len(labels)), 28, 28))
		files[prefix+name+"-labels-idx1-ubyte"+suffix] = pack(arrayOf(string(labels), uint32(len(labels))))
	}
	return files
}

func plain(content string) string { return content }

// layoutOf spells out two parts of each set, the way that TensorFlowOnSpark does.
func layoutOf(name string) tree {
	files := tree{}
	for set, rows := range setSizes {
		for row := range rows {
			label, pixels := digit(set, row)
			var image tfrecord.Int64List
			for _, pixel := range pixels {
				image = append(image, int64(pixel))
			}
			oneHot, oneHotText := make(tfrecord.Int64List, 10), slices.Repeat([]string{"0.0"}, 10)
			oneHot[label], oneHotText[label] = 1, "1.0"
			text := strings.ReplaceAll(strings.Trim(fmt.Sprint(image), "[]"), " ", ",") + "\n"
			for part, content := range map[string]tree{
				"csv":  {"part-": fmt.Sprint(label, ",", text)},
				"csv2": {"part-": fmt.Sprint(label, "|", text)},
				"tfr": {
					"part-r-": recordsOf(tfrecord.Example{"image": image, "label": tfrecord.Int64List{int64(label)}}),
				},
				"one-hot-csv": {"images/part-": text, "labels/part-": strings.Join(oneHotText, ",") + "\n"},
				"one-hot-tfr": {"part-r-": recordsOf(tfrecord.Example{"image": image, "label": oneHot})},
			}[name] {
				files[fmt.Sprintf("%s/%s%05d", set, part, 2*row/rows)] += content
				files[path.Join(set, path.Dir(part), "_SUCCESS")] = ""
			}
		}
		files[set+"/_SUCCESS"], files["_SUCCESS"] = "", ""
	}
	return files
}

func TestEveryLayoutBecomesEveryOther(t *testing.T) {
	t.Parallel()
	layouts := map[string]Options{
		"csv": {Format: CSV}, "csv2": {Format: CSV2}, "tfr": {Format: TFRecord, OneHot: new(false)},
		"one-hot-csv": {Format: CSV, OneHot: new(true)}, "one-hot-tfr": {Format: TFRecord, OneHot: new(true)},
		"idx": {Format: IDX},
	}
	s, wanted := newWorkspace(t, nil), map[string]tree{"idx": mnistFiles("", "", plain)}
	wanted["idx"]["_SUCCESS"] = ""
	for name := range layouts {
		if name != "idx" {
			wanted[name] = layoutOf(name)
		}
		for file, content := range wanted[name] {
			s.put(tree{name + "/" + file: content})
		}
	}
	for from := range layouts {
		for to, options := range layouts {
			options.Shards, options.Overwrite = 2, true
			s.same(wanted[to], s.convert(from+" out", options))
			s.warned()
		}
	}
	s.same(wanted["one-hot-tfr"], s.convert("one-hot-tfr copy", Options{Format: TFRecord, Shards: 2}))
	for _, from := range []string{"idx", "csv", "tfr"} {
		s.same(2*imageShards+3, len(s.convert(from+" out", Options{Format: TFRecord, Overwrite: true})))
	}
}

func TestIDXFilesAreFoundWhereverTheyLie(t *testing.T) {
	compressed, inZip := mnistFiles("", ".gz", gzipped), mnistFiles("mnist/", ".gz", gzipped)
	maps.Copy(inZip, tree{"README": "digits", "__MACOSX/._train-images-idx3-ubyte.gz": "a fork"})
	s := newWorkspace(t, tree{
		"mnist.zip": zipped(compressed), "nested/data": zipped(inZip), "guide/mnist.zip": zipped(compressed),
	})
	for _, files := range []tree{
		mnistFiles("guide/", ".gz", gzipped), mnistFiles("raw/", ".gz", gzipped), mnistFiles("raw/", "", plain),
		mnistFiles("emnist/emnist-digits-", ".gz", gzipped), mnistFiles("emnist/emnist-letters-", ".gz", gzipped),
	} {
		s.put(files)
	}
	options, want := Options{Format: CSV, Shards: 2, Overwrite: true}, layoutOf("csv")
	for _, source := range []string{"mnist.zip", "nested", "raw", "emnist/*-digits-*", "guide"} {
		s.same(want, s.convert(source+" out", options))
	}
	s.warned("leaves out 1 file")
	s.same(want["test/part-00001"], s.convert("emnist out", options)["emnist-letters-t10k/part-00001"])

	s.put(tree{"y": compressed["t10k-labels-idx1-ubyte.gz"], "x": compressed["t10k-images-idx3-ubyte.gz"]})
	s.same(tree{"_SUCCESS": "", "part-00000": want["test/part-00000"], "part-00001": want["test/part-00001"]},
		s.convert("y x out", options))
}

func TestOneHotLabelsHaveRoomForEveryClass(t *testing.T) {
	s := newWorkspace(t, tree{"images": arrayOf("ab", 2, 1), "labels": arrayOf("\x00\x0b", 2)})
	labels := s.convert("images labels out", Options{Format: CSV, OneHot: new(true), Shards: 1})["labels/part-00000"]
	s.same("1.0"+strings.Repeat(",0.0", 11)+"\n"+strings.Repeat("0.0,", 11)+"1.0\n", labels)
}

func TestOtherLabelsAreJustColumns(t *testing.T) {
	s := newWorkspace(t, tree{"in": recordsOf(tfrecord.Example{"image": make(ints, mnistPixels), "label": ints{1, 1}})})
	header, row, _ := strings.Cut(joined(s.convert("in out", Options{Format: CSV})), "\n")
	s.same(strings.Repeat("0,", mnistPixels)+"1,1\n", row)
	s.same("label_0,label_1", strings.SplitN(header, ",", mnistPixels+1)[mnistPixels])
	s.refuse("in out2", Options{Format: CSV2}, "is not one-hot")
}

func TestATableWithALabelBecomesImagesOnRequest(t *testing.T) {
	s := newWorkspace(t, tree{"in": "a,Label,b\n300,1,2\n4,5,6\n"})
	s.same("1|300,2\n5|4,6\n", joined(s.convert("in out", Options{Format: CSV2})))
	s.refuse("in bytes", Options{Format: IDX}, "line 2: pixel 0 is not an integer from 0 to 255")

	s.put(tree{"last": strings.Repeat(strings.Repeat("0,", mnistPixels)+"7\n", 11)})
	s.convert("last doubtful", Options{Format: TFRecord})
	s.warned("if the label is the last")
}

func TestDamagedImagesAreRefused(t *testing.T) {
	images, labels := arrayOf("abcdefgh", 2, 2, 2), arrayOf("\x01\x02", 2)
	whole := zipped(tree{"images": images, "labels": labels})
	for want, files := range map[string]tree{
		"has 2 images but":                      {"images": images, "labels": arrayOf("\x01", 1)},
		"cut short after 1 of the 2":            {"images": images[:len(images)-1], "labels": labels},
		"images.gz: the compressed data is cut": {"images.gz": gzipped(images)[:25], "labels": labels},
		"compressed data is damaged": {
			"images.gz": strings.Replace(gzipped(images), "abc", "abd", 1), "labels": labels,
		},
		"goes on after": {"images": images, "labels": labels + "\x03"},
		"after 2 of the 4000000000 items": {
			"images": arrayOf("abcdefgh", 4e9, 2, 2), "labels": arrayOf("\x01\x02", 4e9),
		},
		"above 16 MiB": {
			"bomb.zip": zipped(tree{"images": arrayOf("", 2, 1e9, 1e9), "labels": labels}),
		},
		"not the magic number": {"images-idx3-ubyte.gz": "<html>Forbidden</html>", "labels": labels},
		"no file of labels":    {"images": images},
		"no file of images":    {"a-labels": labels, "b-labels": labels, "b-images": images},
		"both hold images":     {"images": images, "labels": images},
		"no rows":              {"images": arrayOf("", 0, 2, 2), "labels": arrayOf("", 0)},
		"differ in their shape": {
			"a-images": images, "a-labels": labels, "b-images": arrayOf("ab", 2, 1), "b-labels": labels,
		},
		"no name that tells": {
			"x/a-images": images, "x/a-labels": labels, "y/a-images": images, "y/a-labels": labels,
		},
		"cut short or damaged": {"mnist.zip": whole[:len(whole)-30]},
		"checksum error":       {"mnist.zip": strings.Replace(whole, "abc", "abd", 1)},
		"without IDX files":    {"rows.zip": zipped(tree{"rows.csv": "1,2\n"})},
		"has 1 labels":         {"images/part-0": "1,2\n3,4\n", "labels/part-0": "1\n"},
		"pair up one by one": {
			"images/part-0": "1,2\n", "images/part-1": "3,4\n", "labels/part-0": "1\n2\n",
		},
		"labels/part-0, line 2: the label has 2": {
			"images/part-0": "1,2\n3,4\n", "labels/part-0": "1.0,0.0\n1.0,1.0\n",
		},
		"is no such label": {"rows": "a,b\nx,1\n"},
	} {
		s := newWorkspace(t, nil)
		for name, content := range files {
			s.put(tree{"in/" + name: content})
		}
		s.refuse("in out", Options{Format: CSV2}, want)
	}
}
