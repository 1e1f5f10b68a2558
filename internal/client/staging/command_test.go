package staging

import (
	"strings"
	"testing"
)

func TestAMissingInterpreterIsRefusedWithTheCandidates(t *testing.T) {
	u := newUser(t)
	for _, test := range []struct {
		interpreter, want string
		entries           []string
	}{
		{
			"venv/bin/python",
			"the interpreter bin/python is not in env.zip, whose one environment is in tf/; set --python_binary_path to one of: tf/bin/python3, tf/bin/python3.12",
			[]string{
				"tf/bin/python3.12", "", "tf/bin/python3", "-> python3.12", "tf/bin/python3-config", "",
				"tf/lib/python3.12/os.py", "",
			},
		},
		{
			"venv/python", "env.zip; set --python_binary_path to one of: a/bin/python, b/bin/python",
			[]string{"a/bin/python", "", "b/bin/python", ""},
		},
		{
			"venv/bin/python",
			"is a link to bin/python3.9, which the archive lacks; set --python_binary_path to one of: bin/python3",
			[]string{"bin/python", "-> python3.9", "bin/python3", ""},
		},
		{"venv/bin", "is a folder", []string{"bin/python", ""}},
		{"venv/bin/python", "it has no bin/python that could run", []string{"readme", ""}},
		{
			"venv/bin/python", "a link to /nowhere/python3, which this machine lacks",
			[]string{"bin/python", "-> python3", "bin/python3", "-> /nowhere/python3"},
		},
		{"Python/bin/python", "is not among the job's files; use one of: venv/bin/python", []string{"bin/python", ""}},
	} {
		spec := running(test.interpreter + " -m train")
		spec.Venv = u.pack("env.zip", test.entries...)
		u.expectRefusal(spec, test.want)
	}

	spec := shipping(u.pack("Python.zip", "Python/bin/python", "") + "#Python")
	spec.Types[1].Command = "Python/bin/python -m train"
	u.expectRefusal(spec, "use one of: Python/Python/bin/python")
}

func TestALinkToAnUnusualPlaceOnTheNodesIsAWarning(t *testing.T) {
	u := newUser(t)
	u.local = false
	for target, warned := range map[string]bool{"/usr/bin/python3.99": false, "/home/me/.pyenv/bin/python": true} {
		spec := running("venv/bin/python -V")
		spec.Venv = u.pack("env.zip", "bin/python", "-> "+target)
		warnings := u.plan(spec).Warnings
		if strings.Contains(strings.Join(warnings, ""), target+", which every node must have") != warned {
			t.Errorf("%s: %q", target, warnings)
		}
	}
}

func TestOnlyAScriptThatIsSureToBeMissingIsRefused(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{
		"src/train.py", "src/jobs/evaluate.py", "src/run.sh", "src/pkg/__main__.py", "extra.py",
	} {
		u.write(name, "")
	}
	u.pack("lib.zip", "tool.py", "")
	for command, want := range map[string]string{
		"python3 trian.py --steps 1":      "trian.py is not in --src_dir src, nor among the job's resources; did you mean train.py?",
		"/usr/bin/python -u src/train.py": "did you mean train.py?",
		"python3 evaluate.py":             "did you mean jobs/evaluate.py?",
		"python3 train":                   "did you mean train.py?",
		"python3 tool.py":                 "did you mean lib/tool.py?",
		"python3 unrelated.py":            "give its path within that folder",
		"./rnu.sh":                        "did you mean run.sh?",

		"python3 ./train.py":             "",
		"python3 extra.py":               "",
		"python3 lib/tool.py":            "",
		"python3 pkg":                    "",
		"python3 .":                      "",
		"./run.sh":                       "",
		"python3 -m absent":              "",
		"python3 -c pass":                "",
		"python3":                        "",
		"python3 /on/the/nodes.py":       "",
		"python3 ../up.py":               "",
		"python3 $SCRIPT":                "",
		"python3 tr*.py":                 "",
		"python3 'a b.py'":               "",
		"python3 ~/a.py":                 "",
		"python3 <<END":                  "",
		"python3 2>log":                  "",
		"on-the-path.sh":                 "",
		"bash on-the-path.sh":            "",
		"cd jobs && python3 evaluate.py": "",
		"A=b/c python3 train.py":         "",
		"./absent.sh || true":            "",

		"python3 __treadle__/python/sitecustomize.py": "",
	} {
		spec := shipping("extra.py", "lib.zip#lib")
		spec.Source, spec.Types[1].Command = "src", command
		if want != "" {
			u.expectRefusal(spec, want)
		} else if _, err := u.inspect(spec); err != nil {
			t.Errorf("%s: %v", command, err)
		}
	}
	u.expectRefusal(running("python3 extra.py"), "extra.py is not among the job's files; give its folder as --src_dir")
}
