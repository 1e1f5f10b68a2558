package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
)

// A Format is a kind of archive, written as the suffix by which YARN knows it.
type Format string

// The formats that can be read.
const (
	Zip   Format = ".zip"
	Tar   Format = ".tar"
	TarGz Format = ".tar.gz"
)

// HeadBytes is how much of a file Detect needs.
const HeadBytes = 512

// FormatOfName returns the format that YARN infers from a file's name, or "" if YARN does not take it for an archive.
func FormatOfName(name string) Format {
	for suffix, format := range map[string]Format{
		".zip": Zip, ".jar": Zip, ".tar": Tar, ".tar.gz": TarGz, ".tgz": TarGz,
	} {
		if strings.HasSuffix(strings.ToLower(name), suffix) {
			return format
		}
	}
	return ""
}

// Detect infers a format from a file's first bytes, or else from its name.
func Detect(name string, head []byte) Format {
	const magicOffset = 257
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return TarGz
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return Zip
	case len(head) > magicOffset && bytes.HasPrefix(head[magicOffset:], []byte("ustar")):
		return Tar
	}
	return FormatOfName(name)
}

// OfTar returns the content of a tar or a tar.gz. It reads the stream to its end, and so can be visited only once.
func OfTar(from io.Reader, format Format) Content {
	return func(visit func(*tar.Header, io.Reader) error) (err error) {
		var stream io.Reader = bufio.NewReaderSize(from, bufferBytes)
		if format == TarGz {
			stream, err = gzip.NewReader(stream)
			if err != nil {
				return unreadable(format, err)
			}
		}
		for entries := tar.NewReader(stream); ; {
			header, err := entries.Next()
			if errors.Is(err, io.EOF) {
				_, err = io.Copy(io.Discard, stream) // gzip's checksum comes last
				return unreadable(format, err)
			} else if err != nil {
				return unreadable(format, err)
			}
			if err := visit(header, entries); err != nil {
				return err
			}
		}
	}
}

func unreadable(format Format, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("it cannot be read as a %s file: %w", format, err)
}

// OfZip returns the content of a zip, with its links, modes and times.
func OfZip(from io.ReaderAt, size int64) Content {
	return func(visit func(*tar.Header, io.Reader) error) error {
		zipped, err := zip.NewReader(from, size)
		if err != nil {
			return unreadable(Zip, err)
		}
		zipped.RegisterDecompressor(zip.Deflate, reusedInflater())
		for _, file := range zipped.File {
			header, err := zipHeader(file)
			if err != nil {
				return unreadable(Zip, fmt.Errorf("%s: %w", file.Name, err))
			}
			if err := visitFile(visit, header, file.Open); err != nil {
				return err
			}
		}
		return nil
	}
}

// reusedInflater shares one inflater among a zip's entries, so only one entry may be open at a time.
func reusedInflater() zip.Decompressor {
	buffered := bufio.NewReaderSize(nil, 64<<10)
	inflater := flate.NewReader(buffered)
	return func(compressed io.Reader) io.ReadCloser {
		buffered.Reset(compressed)
		_ = inflater.(flate.Resetter).Reset(buffered, nil) // it cannot fail
		return inflater
	}
}

func zipHeader(file *zip.File) (*tar.Header, error) {
	const encrypted, maxPathBytes = 0x1, 4096
	header := &tar.Header{Name: file.Name, Mode: int64(file.Mode().Perm()), ModTime: file.Modified}
	switch {
	case file.Flags&encrypted != 0:
		return nil, errors.New("it is encrypted")
	case file.Mode().IsDir():
		header.Typeflag = tar.TypeDir
	case file.Mode()&fs.ModeSymlink != 0:
		content, err := file.Open()
		if err != nil {
			return nil, err
		}
		defer content.Close() //nolint:errcheck // it was only read
		target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
		return header, err
	default:
		header.Typeflag, header.Size = tar.TypeReg, int64(file.UncompressedSize64)
	}
	return header, nil
}
