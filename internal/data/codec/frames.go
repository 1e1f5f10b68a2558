package codec

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	lz4Magic  = "\x04\x22\x4d\x18"
	// A skippable frame's magic number starts with a byte from 0x50 to 0x5f.
	skippableMagicRest = "\x2a\x4d\x18"
	checksumBytes      = 4

	// maxZstdWindow is the zstd command's own limit, and enough for --ultra -22 and for --long.
	maxZstdWindow = 128 << 20

	errZstdWindow = unsupportedError(
		"the zstd data needs a window of more than 128 MiB; compress it with --long=27 or less")
	errZstdDictionary = unsupportedError("the zstd data needs a dictionary; compress it without one")
)

func matchesSkippable(head []byte) bool {
	return head[0]&0xf0 == 0x50 && matchesPrefix(head[1:], skippableMagicRest)
}

// zstdAndLZ4Frames reads zstd and LZ4 together, because a skippable frame may come first in either. The
// libraries get one frame at a time: they cannot tell stray bytes from a frame that is cut short.
func zstdAndLZ4Frames(input stream) nextPart {
	var zstdDecoder *zstd.Decoder
	var lz4Decoder *lz4.Reader
	return func() (io.Reader, error) {
		if err := skipSkippableFrames(input); err != nil {
			return nil, err
		}
		switch {
		case input.atEnd():
			return nil, io.EOF
		case input.mayStartWith(zstdMagic):
			frame, err := openZstdFrame(input)
			if err == nil && zstdDecoder == nil {
				zstdDecoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
					zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
			}
			if err != nil {
				return nil, err
			}
			return zstdReader{zstdDecoder}, zstdDecoder.Reset(frame)
		case input.mayStartWith(lz4Magic):
			frame, err := openLZ4Frame(input)
			if err != nil {
				return nil, err
			} else if lz4Decoder == nil {
				lz4Decoder = lz4.NewReader(nil)
			}
			lz4Decoder.Reset(frame)
			return lz4Decoder, nil
		default:
			return nil, errTrailingBytes
		}
	}
}

func skipSkippableFrames(input stream) error {
	for {
		if head, _ := input.Peek(4); len(head) == 0 || !matchesSkippable(head) {
			return nil
		}
		header, err := input.readFull(8)
		if err == nil {
			err = input.skip(int(binary.LittleEndian.Uint32(header[4:])))
		}
		if err != nil {
			return err
		}
	}
}

func openZstdFrame(input stream) (*frameReader, error) {
	start, _ := input.Peek(zstd.HeaderMaxSize)
	var header zstd.Header
	if err := header.Decode(start); err != nil {
		return nil, err
	} else if header.WindowSize > maxZstdWindow || header.SingleSegment && header.FrameContentSize > maxZstdWindow {
		return nil, errZstdWindow
	} else if header.DictionaryID != 0 {
		return nil, errZstdDictionary
	}
	measure := func(blockHeader []byte) (size int, last bool) {
		const runOfOneByte = 1
		fields := uint24(blockHeader)
		size, last = fields>>3, fields&1 != 0
		if fields>>1&3 == runOfOneByte {
			size = 1
		}
		if last && header.HasCheckSum {
			size += checksumBytes
		}
		return size, last
	}
	return &frameReader{input: input, left: header.HeaderSize, blockHeaderBytes: 3, measure: measure}, nil
}

func openLZ4Frame(input stream) (*frameReader, error) {
	start, err := input.peekFull(len(lz4Magic) + 1)
	if err != nil {
		return nil, err
	}
	flags := start[len(lz4Magic)]
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	const dictionaryID, contentChecksum, contentSize, blockChecksum = 1, 4, 8, 16
	measure := func(blockHeader []byte) (size int, last bool) {
		const isStored = 1 << 31
		field := binary.LittleEndian.Uint32(blockHeader)
		if field == 0 {
			return optional(contentChecksum, checksumBytes), true
		}
		return int(field&^isStored) + optional(blockChecksum, checksumBytes), false
	}
	headerBytes := len(lz4Magic) + 3 + optional(contentSize, 8) + optional(dictionaryID, 4)
	return &frameReader{input: input, left: headerBytes, blockHeaderBytes: 4, measure: measure}, nil
}

// A frameReader passes one frame on as it is, following the sizes of its blocks to find its end.
type frameReader struct {
	input            stream
	blockHeaderBytes int
	// measure says how many bytes follow a block's header, and whether the frame ends with them.
	measure func(blockHeader []byte) (size int, last bool)
	left    int
	last    bool
}

func (f *frameReader) Read(buffer []byte) (int, error) {
	if f.left == 0 {
		if f.last {
			return 0, io.EOF
		}
		header, err := f.input.peekFull(f.blockHeaderBytes)
		if err != nil {
			return 0, err
		}
		f.left, f.last = f.measure(header)
		f.left += f.blockHeaderBytes
	}
	n, err := f.input.Read(buffer[:min(len(buffer), f.left)])
	f.left -= n
	if err != nil {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

type zstdReader struct{ decoder *zstd.Decoder }

// Read asks twice, since the library reports a cut checksum ahead of the block that precedes it.
func (r zstdReader) Read(buffer []byte) (int, error) {
	n, err := r.decoder.Read(buffer)
	if n == 0 && errors.Is(err, io.ErrUnexpectedEOF) {
		return r.decoder.Read(buffer)
	}
	return n, err
}

func uint24(littleEndian []byte) int {
	return int(littleEndian[0]) | int(littleEndian[1])<<8 | int(littleEndian[2])<<16
}
