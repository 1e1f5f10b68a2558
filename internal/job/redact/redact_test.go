package redact

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSecretsInTextAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		"train.py --api-key abc --epochs 3":                    "train.py --api-key (hidden) --epochs 3",
		"train.py --db_password='a b' --lr=1":                  "train.py --db_password=(hidden) --lr=1",
		"HF_TOKEN=abc python x.py":                             "HF_TOKEN=(hidden) python x.py",
		`{"clientSecret": "a\"b", "user": "c"}`:                `{"clientSecret": (hidden), "user": "c"}`,
		"['x.py', '--hf_token', 'abc', '--lr', '1']":           "['x.py', '--hf_token', '(hidden)', '--lr', '1']",
		"postgres://u:a/b@h/db":                                "postgres://u:(hidden)@h/db",
		"Authorization: Basic YTpi":                            "Authorization: (hidden)",
		"postgres://me:p@ss@db:5432/x":                         "postgres://me:(hidden)@db:5432/x",
		"s3n://ID:se/cret@bucket/x":                            "s3n://ID:(hidden)@bucket/x",
		"https://h/x?X-Amz-Signature=12ab&part=1":              "https://h/x?X-Amz-Signature=(hidden)&part=1",
		"<name>a.secret.key</name> <value>x</value>":           "<name>a.secret.key</name> <value>(hidden)</value>",
		"using AKIA" + "0123456789ABCDEF now":                  "using (hidden) now",
		"-----BEGIN " + "PRIVATE KEY-----\nabc\nand cut short": "-----BEGIN " + "PRIVATE KEY-----(hidden)",

		"WANDB_KEY=a x --wandb_key b --api-key -c": "WANDB_KEY=(hidden) x --wandb_key (hidden) --api-key (hidden)",
	} {
		if got := Text(text); got != want || Text(got) != got {
			t.Errorf("%s became %s, and then %s", text, got, Text(got))
		}
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	for _, text := range []string{
		"--tokenizer bert --max_tokens=8 --bypass 1 --compass=north", "hdfs://nn:8020/user/me@REALM/x", "PWD=/tmp/x",
		"the token has expired", "--use-token --epochs 3", "ssh://git@host/x",
	} {
		if got := Text(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestSettings(t *testing.T) {
	got := Settings(map[string]string{
		"db.password": "swordfish", "command": "x.py -p swordfish", "tony.execution.envs": "A=1,B=x,y,QUJD==",
		"tony.worker.memory": "2g", "fs.token": "",
	}, map[string]string{"A": "1", "B": "x,y,QUJD=="})
	want := map[string]string{
		"db.password": Mask, "command": "x.py -p " + Mask, "tony.execution.envs": "A=" + Mask + ",B=" + Mask,
		"tony.worker.memory": "2g", "fs.token": "",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestKnownValuesAreMaskedWhole(t *testing.T) {
	known := Secrets(map[string]string{"A_TOKEN": "abcdef", "WANDB_KEY": "abcdefgh", "PASS": "1", "DATA": "/data/set"})
	if got := known.Replace("1 abcdefgh abcdef /data/set"); got != "1 (hidden) (hidden) /data/set" {
		t.Error(got)
	}
}

func TestOnlySureSecretsAreFound(t *testing.T) {
	variables := map[string]string{
		"MY_TOKEN": "abcdef", "WANDB_KEY": "a1b2c3d4", "SORT_KEY": "timestamp",
		"GOOGLE_APPLICATION_CREDENTIALS": "/etc/key.json", "DB": "mysql://u:hunter2@h", "A": "plain-value",
	}
	got := Find(variables, "x.py --api-key 'opensesame' --label_key species --token $MY_TOKEN")
	if diff := cmp.Diff([]string{"a1b2c3d4", "abcdef", "hunter2", "opensesame"}, got); diff != "" {
		t.Error(diff)
	}
}
