package archive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"path"
	"regexp"
)

const maxShebangBytes = 1024

// shebang matches the two ways in which pip starts a script: with the interpreter's path, or, if that path is long or
// has spaces, with a shell command.
var shebang = regexp.MustCompile(
	`\A#!(?:(/\S*)/bin/(python[\d.]*)|/bin/sh\n'''exec' ["']?(/.*)/bin/(python[\d.]*)["']? "\$0" "\$@"\n' ''')\n`)

// relativeShebang is both a shell script and a Python string.
const relativeShebang = "#!/bin/sh\n'''exec' \"${0%%/*}/%s\" \"$0\" \"$@\"\n' '''\n"

func mayBeScript(header *tar.Header) bool { return path.Base(path.Dir(header.Name)) == "bin" }

// pinnedPython recognises a script that is pinned to the absolute path of an environment's interpreter. It returns
// the interpreter's name, and the length of the lines that start the interpreter. For any other file the name is
// empty.
func pinnedPython(head []byte) (python string, length int) {
	match := shebang.FindSubmatch(head)
	if match == nil {
		return "", 0
	}
	if prefix := string(match[1]) + string(match[3]); prefix == "/usr" || prefix == "/usr/local" {
		return "", 0
	}
	return string(match[2]) + string(match[4]), len(match[0])
}

// isPinned says that a script is pinned to an interpreter which the archive has beside it.
func (l *Listing) isPinned(name string) bool {
	python := l.Entries[name].Python
	return python != "" && l.Entries[path.Join(path.Dir(name), python)].Kind != Missing
}

// HasPinnedScripts says whether Relocated would change anything.
func (l *Listing) HasPinnedScripts() bool {
	for name, entry := range l.Entries {
		if entry.Python != "" && l.isPinned(name) {
			return true
		}
	}
	return false
}

// Relocated makes an environment's scripts, such as bin/tensorboard, start the interpreter beside
// them. As pip wrote them, they look for it where the environment was made.
func (c Content) Relocated(listing *Listing) Content {
	return func(visit func(*tar.Header, io.Reader) error) error {
		return c(func(header *tar.Header, body io.Reader) error {
			if header.Typeflag != tar.TypeReg || !listing.isPinned(path.Clean(header.Name)) {
				return visit(header, body)
			}
			head, err := io.ReadAll(io.LimitReader(body, maxShebangBytes))
			if err != nil {
				return err
			}
			moved := *header
			if python, length := pinnedPython(head); python != "" {
				start := fmt.Appendf(nil, relativeShebang, python)
				moved.Size += int64(len(start) - length)
				head = append(start, head[length:]...)
			}
			return visit(&moved, io.MultiReader(bytes.NewReader(head), body))
		})
	}
}
