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

// An Ownership says who can change a file, a folder or a link.
type Ownership struct {
	Mode  fs.FileMode
	Owner string
	// Writers are those whom the group's bits or an ACL let write to a folder.
	Writers []Principal
	// Target is where a link leads.
	Target string
}

// A Principal is a user or a group.
type Principal struct {
	Name    string
	IsGroup bool
}

func (p Principal) String() string {
	if p.IsGroup {
		return "the group " + p.Name
	}
	return "the user " + p.Name
}

// A Trust lists those whose control of a folder is no risk to the user: the user, the superusers, and their
// groups.
type Trust struct {
	User       string
	Superusers []string
	Groups     []string
	// IgnoresPermissions says that the file system checks no permissions, so nothing on it can be protected.
	IgnoresPermissions bool
	// CommandPrefix comes before chmod and chown in the commands that messages suggest.
	CommandPrefix string
}

func (t Trust) covers(who Principal) bool {
	if who.IsGroup {
		return slices.Contains(t.Groups, who.Name)
	}
	return who.Name == t.User || slices.Contains(t.Superusers, who.Name)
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

func (t Trust) checkOwner(name string, found Ownership) error {
	if t.IgnoresPermissions || t.covers(Principal{Name: found.Owner}) {
		return nil
	}
	newOwner := t.User
	if found.Mode&fs.ModeSticky != 0 { // a sticky folder is meant to be shared
		newOwner = t.Superusers[0]
	}
	command := "chown"
	if found.Target != "" {
		command = "chown -h"
	}
	return &ExposedError{
		Path:  name,
		Cause: fmt.Sprintf("%s belongs to another user, %s, who could replace what it holds", name, found.Owner),
		Fix: fmt.Sprintf("if it is meant for you, have the superuser run `%s%s %s %s`",
			t.CommandPrefix, command, shellWord(newOwner), shellWord(name)),
	}
}

// checkWriters fails if someone who is not trusted can write to a folder. It accepts a sticky folder, in which
// only an entry's owner can rename the entry.
func (t Trust) checkWriters(name string, found Ownership) error {
	if t.IgnoresPermissions || !found.Mode.IsDir() || found.Mode&fs.ModeSticky != 0 {
		return nil
	}
	who := "every user"
	if found.Mode&0o002 == 0 {
		at := slices.IndexFunc(found.Writers, func(writer Principal) bool { return !t.covers(writer) })
		if at < 0 {
			return nil
		}
		who = found.Writers[at].String()
	}
	fix := fmt.Sprintf("run `%schmod +t %s`", t.CommandPrefix, shellWord(name))
	if found.Owner != t.User {
		fix = "have " + found.Owner + " " + fix
	}
	return &ExposedError{
		Path: name, IsOwn: found.Owner == t.User, Fix: fix,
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
	return s.Do(ctx, "trust", name, func(system Backend, inner string) error {
		tree, isTree := system.(Tree)
		if !isTree {
			return nil
		}
		return IgnoreMissing(tree.walkOwners(ctx, inner, false))
	})
}

// SecureFolder makes a folder that only the user can enter, and that nobody else could replace. It creates what is
// missing of the path, and removes others' permissions from a folder of the user's own. Otherwise it fails as
// CheckOwners does.
func (s *Store) SecureFolder(ctx context.Context, folder string) error {
	return s.Do(ctx, "use", folder, func(system Backend, inner string) error {
		tree, isTree := system.(Tree)
		if !isTree {
			return system.MakeFolder(ctx, inner, true)
		}
		return tree.walkOwners(ctx, inner, true)
	})
}

// MakeSticky keeps others from removing or renaming the user's entries in a folder.
func (s *Store) MakeSticky(ctx context.Context, folder string) error {
	return s.Do(ctx, "protect", folder, func(system Backend, inner string) error {
		tree, isTree := system.(Tree)
		if !isTree {
			return errors.ErrUnsupported
		}
		info, err := tree.FileSystem.Stat(ctx, inner)
		if err != nil {
			return err
		}
		return tree.Chmod(ctx, inner, info.Mode()|fs.ModeSticky)
	})
}

// walkOwners checks each element of a path. It goes down from the root, so that each element lies in a folder that
// is known to be safe, and cannot change after it was checked. With secures, it creates missing folders and makes
// the last one private.
func (t Tree) walkOwners(ctx context.Context, name string, secures bool) error {
	if !path.IsAbs(name) {
		return fmt.Errorf("the path is not absolute: %w", fs.ErrInvalid)
	}
	trusted, err := t.Trust(ctx)
	if err != nil {
		return err
	}
	rest := append([]string{"/"}, namesIn(name)...)
	links := 0
	for parent := "/"; len(rest) > 0; {
		current := path.Join(parent, rest[0])
		rest = rest[1:]
		found, err := t.Ownership(ctx, current)
		if secures && errors.Is(err, fs.ErrNotExist) {
			// Another user may create the folder first, so its owner is checked too.
			err = t.MkdirAll(ctx, current, 0o700)
			if err == nil {
				found, err = t.Ownership(ctx, current)
			}
		}
		if err == nil {
			err = trusted.checkOwner(current, found)
		}
		switch {
		case err != nil:
			return err
		case found.Target != "":
			links++
			if links > maxLinks {
				return syscall.ELOOP
			}
			if path.IsAbs(found.Target) {
				parent = "/"
			}
			rest = slices.Concat([]string{"."}, namesIn(found.Target), rest)
			continue
		case !found.Mode.IsDir() && (secures || len(rest) > 0):
			return fmt.Errorf("%s: %w", current, ErrNotFolder)
		case secures && len(rest) == 0 && found.Mode&0o077 != 0:
			return t.Chmod(ctx, current, 0o700)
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
