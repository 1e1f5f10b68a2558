package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// A control says who can change a file, a folder or a link.
type control struct {
	mode  fs.FileMode
	owner string
	// writers are those whom the group's bits or an ACL let write to a folder.
	writers []principal
	// target is where a link leads.
	target string
}

type principal struct {
	name    string
	isGroup bool
}

func (p principal) String() string {
	if p.isGroup {
		return "the group " + p.name
	}
	return "the user " + p.name
}

// A trust lists those whose control of a folder is no risk to the user: the user, and the superusers.
type trust struct {
	user       string
	superusers []string
	groups     []string
	// isMoot says that the file system checks no permissions.
	isMoot bool
	// commandPrefix comes before chmod and chown.
	commandPrefix string
}

func (t trust) covers(who principal) bool {
	if who.isGroup {
		return slices.Contains(t.groups, who.name)
	}
	return who.name == t.user || slices.Contains(t.superusers, who.name)
}

// An ExposedError says that another user owns something on the way to a path, or could replace it.
// It matches fs.ErrPermission.
type ExposedError struct {
	// Path has no scheme.
	Path string
	// IsOwn says that Path is the user's, who can therefore protect it.
	IsOwn bool
	// Cause names Path, and Fix is what would make it safe.
	Cause, Fix string
}

func (e *ExposedError) Error() string { return e.Cause + "; " + e.Fix }

// Is implements what errors.Is asks for.
func (e *ExposedError) Is(target error) bool { return target == fs.ErrPermission }

func (t trust) checkOwner(name string, found control) error {
	if t.isMoot || t.covers(principal{name: found.owner}) {
		return nil
	}
	heir := t.user
	if found.mode&fs.ModeSticky != 0 { // it is there to be shared
		heir = t.superusers[0]
	}
	command := "chown"
	if found.target != "" {
		command = "chown -h"
	}
	return &ExposedError{
		Path:  name,
		Cause: fmt.Sprintf("%s belongs to another user, %s, who could replace what it holds", name, found.owner),
		Fix: fmt.Sprintf("if it is meant for you, have the superuser run `%s%s %s %s`",
			t.commandPrefix, command, shellWord(heir), shellWord(name)),
	}
}

// checkWriters passes a sticky folder, in which only an entry's owner can rename it.
func (t trust) checkWriters(name string, found control) error {
	if t.isMoot || !found.mode.IsDir() || found.mode&fs.ModeSticky != 0 {
		return nil
	}
	who := "every user"
	if found.mode&0o002 == 0 {
		at := slices.IndexFunc(found.writers, func(writer principal) bool { return !t.covers(writer) })
		if at < 0 {
			return nil
		}
		who = found.writers[at].String()
	}
	fix := fmt.Sprintf("run `%schmod +t %s`", t.commandPrefix, shellWord(name))
	if found.owner != t.user {
		fix = "have " + found.owner + " " + fix
	}
	return &ExposedError{
		Path: name, IsOwn: found.owner == t.user, Fix: fix,
		Cause: fmt.Sprintf("%s can write to %s, which has no sticky bit, and so could replace what it holds",
			who, name),
	}
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// CheckOwners fails with an [ExposedError] if another user owns a path, or could replace it or any folder
// or link on the way to it. What does not exist yet passes. In a bucket, its policy decides.
func (s *Store) CheckOwners(ctx context.Context, name string) error {
	return s.do(ctx, "trust", name, func(system backend, inner string) error {
		tree, isTree := system.(treeBackend)
		if !isTree {
			return nil
		}
		return unlessMissing(tree.walkTrusted(ctx, inner, false))
	})
}

// ClaimFolder makes a folder that only the user can enter, and that nobody else could replace. It creates what is
// missing of the path, and closes the folder if it is the user's and open. Otherwise it fails as CheckOwners does.
func (s *Store) ClaimFolder(ctx context.Context, folder string) error {
	return s.do(ctx, "use", folder, func(system backend, inner string) error {
		tree, isTree := system.(treeBackend)
		if !isTree {
			return system.makeFolder(ctx, inner, true)
		}
		return tree.walkTrusted(ctx, inner, true)
	})
}

// MakeSticky keeps others from removing or renaming the user's entries in a folder.
func (s *Store) MakeSticky(ctx context.Context, folder string) error {
	return s.do(ctx, "protect", folder, func(system backend, inner string) error {
		tree, isTree := system.(treeBackend)
		if !isTree {
			return errors.ErrUnsupported
		}
		info, err := tree.fileSystem.stat(ctx, inner)
		if err != nil {
			return err
		}
		return tree.chmod(ctx, inner, info.Mode()|fs.ModeSticky)
	})
}

// walkTrusted goes down from the root, so that each step lies in a folder which is known to be safe, and stays as it was found.
func (t treeBackend) walkTrusted(ctx context.Context, name string, claims bool) error {
	if !path.IsAbs(name) {
		return fmt.Errorf("the path is not absolute: %w", fs.ErrInvalid)
	}
	trusted, err := t.trust(ctx)
	if err != nil {
		return err
	}
	rest, links := append([]string{"/"}, namesIn(name)...), 0
	for parent := "/"; len(rest) > 0; {
		current := path.Join(parent, rest[0])
		rest = rest[1:]
		found, err := t.control(ctx, current)
		if claims && errors.Is(err, fs.ErrNotExist) {
			// Another user may be quicker, so the folder is looked at again.
			err = t.mkdirAll(ctx, current, 0o700)
			if err == nil {
				found, err = t.control(ctx, current)
			}
		}
		if err == nil {
			err = trusted.checkOwner(current, found)
		}
		switch {
		case err != nil:
			return err
		case found.target != "":
			links++
			if links > maxLinks {
				return syscall.ELOOP
			}
			if path.IsAbs(found.target) {
				parent = "/"
			}
			rest = slices.Concat([]string{"."}, namesIn(found.target), rest)
			continue
		case !found.mode.IsDir() && (claims || len(rest) > 0):
			return fmt.Errorf("%s: %w", current, ErrNotFolder)
		case claims && len(rest) == 0 && found.mode&0o077 != 0:
			return t.chmod(ctx, current, 0o700)
		}
		if err := trusted.checkWriters(current, found); err != nil {
			return err
		}
		parent = current
	}
	return nil
}

func namesIn(name string) []string {
	return strings.FieldsFunc(name, func(character rune) bool { return character == '/' })
}
