// Package archive reads, validates and makes the archives in which folders are shipped to containers. Folders are
// shipped as tars, because YARN keeps the links in a tar and drops those in a zip.
//
// Everything passes through a [Content]. [OfMembers], [OfTar] and [OfZip] make one, and its methods list it, pack it or
// unpack it. Each of those refuses an entry that could land outside its folder (validate.go).
package archive

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
)

// Content visits an archive's entries in order. A body can be read only during its visit.
type Content func(visit func(header *tar.Header, body io.Reader) error) error

// WriteTar writes the content uncompressed, with nothing in it but names, modes, times and data.
func (c Content) WriteTar(to io.Writer) error {
	entries := tar.NewWriter(to)
	err := c.validated(&Listing{})(func(header *tar.Header, body io.Reader) error {
		plain := tar.Header{
			Typeflag: header.Typeflag, Name: header.Name, Mode: header.Mode&0o777 | 0o400, ModTime: header.ModTime,
		}
		switch header.Typeflag {
		case tar.TypeDir:
			plain.Mode = 0o755
		case tar.TypeSymlink, tar.TypeLink:
			plain.Linkname = header.Linkname
		default:
			plain.Size = header.Size
		}
		plain.ModTime = plain.ModTime.Truncate(time.Second) // the writer would round it, but Python truncates
		err := entries.WriteHeader(&plain)
		if err == nil && plain.Typeflag == tar.TypeReg {
			_, err = io.Copy(entries, body)
		}
		if err == nil {
			err = entries.Flush()
		}
		if err != nil {
			return fmt.Errorf("cannot pack %s: %w", header.Name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return entries.Close()
}

// WriteTarGz writes the content compressed, for YARN to unpack.
func (c Content) WriteTarGz(to io.Writer) error {
	// The compressor writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(to, bufferBytes)
	compressor, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := c.WriteTar(compressor); err != nil {
		return err
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

const bufferBytes = 256 << 10

// visitFile opens a file only if the visitor reads it, which a listing mostly does not.
func visitFile(visit func(*tar.Header, io.Reader) error, header *tar.Header, open func() (io.ReadCloser, error)) error {
	body := &lazyBody{open: open}
	err := visit(header, body)
	if body.file != nil {
		_ = body.file.Close() // it was only read
	}
	return err
}

type lazyBody struct {
	open func() (io.ReadCloser, error)
	file io.ReadCloser
}

func (b *lazyBody) Read(into []byte) (int, error) {
	if b.file == nil {
		file, err := b.open()
		if err != nil {
			return 0, err
		}
		b.file = file
	}
	return b.file.Read(into)
}
