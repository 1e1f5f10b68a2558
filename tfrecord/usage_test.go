package tfrecord_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/treadle-ml/treadle/tfrecord"
)

// This writes what tf.data.TFRecordDataset reads with compression_type="GZIP", and reads it back.
func Example() {
	var file bytes.Buffer
	compressed := gzip.NewWriter(&file)
	writer := tfrecord.NewWriter(compressed)
	for label := range int64(2) {
		payload, err := tfrecord.Example{
			"label": tfrecord.Int64List{label}, "pixels": tfrecord.FloatList{0, 0.5},
		}.Marshal()
		if err == nil {
			err = writer.WriteRecord(payload)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	if err := errors.Join(writer.Flush(), compressed.Close()); err != nil {
		log.Fatal(err)
	}

	plain, err := gzip.NewReader(&file)
	if err != nil {
		log.Fatal(err)
	}
	for reader := tfrecord.NewReader(plain); ; {
		payload, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tfrecord.ParseExample(payload))
	}
	// Output:
	// map[label:[0] pixels:[0 0.5]] <nil>
	// map[label:[1] pixels:[0 0.5]] <nil>
}

// A damaged payload costs one record. Other damage ends the file.
func ExampleReader_Next() {
	file := tfrecord.Append(nil, []byte("first"))
	file = tfrecord.Append(file, []byte("second"))
	file = tfrecord.Append(file, []byte("third"))
	file[tfrecord.HeaderSize] = '?'

	for reader := tfrecord.NewReader(bytes.NewReader(file[:len(file)-1])); ; {
		switch payload, err := reader.Next(); {
		case errors.Is(err, tfrecord.ErrPayload):
			fmt.Println("skipped", err)
		case err != nil:
			fmt.Println("stopped at", err)
			return
		default:
			fmt.Println(string(payload))
		}
	}
	// Output:
	// skipped record 0 at byte 0: the record's checksum does not match its content
	// second
	// stopped at record 2 at byte 43: the record is cut short
}

func ExampleParseExample() {
	payload, _ := tfrecord.Example{"words": tfrecord.BytesList{[]byte("warp"), []byte("weft")}}.Marshal()

	example, err := tfrecord.ParseExample(payload)
	if err != nil {
		log.Fatal(err)
	}
	words, isBytes := example["words"].(tfrecord.BytesList)
	fmt.Printf("%s %v\n", words, isBytes)
	// Output: [warp weft] true
}

func ExampleRecordSize() {
	file := tfrecord.Append(nil, []byte("first"))
	file = tfrecord.Append(file, []byte("second"))
	for len(file) > 0 {
		size, err := tfrecord.RecordSize(file)
		if err != nil || size > len(file) {
			break
		}
		payload, err := tfrecord.Payload(file[:size])
		fmt.Println(string(payload), err)
		file = file[size:]
	}
	// Output:
	// first <nil>
	// second <nil>
}
