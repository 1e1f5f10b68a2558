//go:build jars

package hdfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

type code struct {
	codec              string
	data, parity, cell int
}

func (w *warehouse) codedFolder(t *testing.T, parent string, c code) string {
	folder := fmt.Sprintf("%s/%s-%d-%d-%d", parent, c.codec, c.data, c.parity, c.cell)
	w.order(t, "code", folder, c.codec, c.data, c.parity, c.cell)
	return folder
}

func (w *warehouse) checkErasureCoding(t *testing.T) {
	const small, usual = 4 << 10, 1 << 20
	store := w.storeWithout(t)
	t.Run("each of Hadoop's policies is read", func(t *testing.T) {
		for _, c := range []code{
			{"rs", 6, 3, usual}, {"rs", 3, 2, usual}, {"rs", 10, 4, usual}, {"xor", 2, 1, usual},
			{"rs-legacy", 6, 3, usual},
		} {
			name, content := w.codedFolder(t, "", c)+"/file", noise(1, (c.data+1)*c.cell+77)
			w.put(t, name, content, 2*c.cell)
			checkReads(t, store, name, content, c.cell-1)
			if degraded := w.storeWithout(t, w.holders(t, name)[:c.parity]...); c.codec == "rs-legacy" {
				checkReadsOrRefuses(t, degraded, name, content, "erasure-coded with rs-legacy")
			} else {
				checkReads(t, degraded, name, content)
			}
		}
	})

	t.Run("sizes and offsets at every edge", func(t *testing.T) {
		folder, stripe := w.codedFolder(t, "", code{"rs", 3, 2, small}), 3*small
		edges := []int{
			0, 1, small - 1, small, small + 1, stripe - 1, stripe, stripe + 1, 2 * stripe, 2*stripe + 1,
			5*stripe + small + 9,
		}
		for _, size := range edges {
			name, content := fmt.Sprint(folder, "/", size), noise(2, size)
			w.put(t, name, content, 2*small)
			checkReads(t, store, name, content, edges...)
			if size > 0 {
				checkReads(t, w.storeWithout(t, w.holders(t, name)[:2]...), name, content, edges...)
			}
		}
	})

	t.Run("any blocks may be lost, up to the parity", func(t *testing.T) {
		for _, c := range []code{{"rs", 6, 3, small}, {"xor", 2, 1, small}} {
			name, content := w.codedFolder(t, "", c)+"/file", noise(3, (2*c.data+1)*c.cell+5)
			w.put(t, name, content, usual)
			holders := w.holders(t, name)
			if len(holders) != c.data+c.parity {
				t.Fatalf("%s is on %v", name, holders)
			}
			for set := range uint(1) << len(holders) {
				if bits.OnesCount(set) > c.parity {
					continue
				}
				var lost []string
				for i, holder := range holders {
					if set>>i&1 == 1 {
						lost = append(lost, holder)
					}
				}
				checkReads(t, w.storeWithout(t, lost...), name, content)
			}
			if c.codec == "rs" {
				checkRefuses(t, w.storeWithout(t, holders[:4]...), name, content,
					"erasure-coded, and more than 3 blocks")
			}
		}
	})

	folder := w.codedFolder(t, "/others", code{"rs", 3, 2, usual})
	t.Run("a corrupt block is rebuilt", func(t *testing.T) {
		name, content := folder+"/corrupt", noise(4, 4*usual)
		w.put(t, name, content, 4*usual)
		w.corrupt(t, content[usual:usual+64], 1)
		checkReads(t, store, name, content)
	})

	t.Run("a garbled cell is rebuilt", func(t *testing.T) {
		name, content := folder+"/garbled", noise(17, usual+1)
		w.put(t, name, content, usual)
		w.checkGarbledRead(t, name, content)
	})

	t.Run("an open file is refused", func(t *testing.T) {
		name, content := folder+"/open", noise(5, 4*usual)
		w.order(t, "leave-open", localFile(t, content), name, 4*usual)
		checkRefuses(t, store, name, content, "erasure-coded and still being written")
	})

	t.Run("Hadoop reads what is written there", func(t *testing.T) {
		name, content := folder+"/written", noise(6, 4*usual+1)
		must(t, store.WriteFile(t.Context(), "hdfs://"+name, content[:usual+7]))
		must(t, store.Append(t.Context(), "hdfs://"+name, adding(content[usual+7:])))
		w.checkHadoopReads(t, name, content)
	})

	t.Run("a coded file is not added to", func(t *testing.T) {
		name, content := folder+"/fixed", noise(7, 100)
		w.put(t, name, content, usual)
		checkNames(t, store.Append(t.Context(), "hdfs://"+name, adding(content)), "erasure-coded")
		w.checkHadoopReads(t, name, content)
	})
}

// checkReadsOrRefuses is for a loss that may or may not have struck a data block.
func checkReadsOrRefuses(t *testing.T, store *Store, name string, content []byte, cause string) {
	t.Helper()
	if got, err := readFrom(t.Context(), store, name, 0); err != nil && bytes.HasPrefix(content, got) {
		checkNames(t, err, cause)
	} else if !bytes.Equal(got, content) {
		t.Errorf("%s: got wrong bytes", name)
	}
}

func (w *warehouse) checkEncryption(t *testing.T) {
	const block = 1 << 20
	ctx, store, content := t.Context(), loopbackStore(t, w.access("dfs.blocksize=1m")), noise(8, 3*block+21)
	offsets := []int{1, 15, 16, 17, block - 1, block, len(content) - 1, len(content)}
	for _, keyBits := range []int{128, 256} {
		t.Run(fmt.Sprint("a key of ", keyBits, " bits"), func(t *testing.T) {
			key := fmt.Sprint("key", keyBits)
			zone := "/" + key
			w.order(t, "zone", zone, key, keyBits)
			w.put(t, zone+"/theirs", content, block)
			w.order(t, "roll", key)
			checkReads(t, store, zone+"/theirs", content, offsets...)

			size := 0
			for _, grown := range []int{0, 5, 16, 1000, block + 3, len(content)} {
				must(t, store.Append(ctx, "hdfs://"+zone+"/ours", adding(content[size:grown])))
				size = grown
			}
			w.checkHadoopReads(t, zone+"/ours", content)
			must(t, store.Append(ctx, "hdfs://"+zone+"/theirs", adding(content[:99])))
			w.checkHadoopReads(t, zone+"/theirs", append(bytes.Clone(content), content[:99]...))
		})
	}

	t.Run("with erasure coding too", func(t *testing.T) {
		folder := w.codedFolder(t, "/key128", code{"rs", 3, 2, block})
		w.put(t, folder+"/theirs", content, block)
		checkReads(t, w.storeWithout(t, w.holders(t, folder+"/theirs")[:2]...), folder+"/theirs", content, offsets...)
		must(t, store.WriteFile(ctx, "hdfs://"+folder+"/ours", content))
		w.checkHadoopReads(t, folder+"/ours", content)
	})

	t.Run("a DataNode dies under a write", func(t *testing.T) {
		w.checkWriteOutlastsDataNode(t, "/key128", 64<<20, 5<<20+3)
	})

	t.Run("cipher text is not given out, nor moved out", func(t *testing.T) {
		checkRefuses(t, store, "/.reserved/raw/key128/ours", nil, "cipher text")
		checkNames(t, store.Rename(ctx, "hdfs:///key128/ours", "hdfs:///outside"), "encryption zone")
	})

	checkShut := func(t *testing.T, name, cause string) {
		t.Helper()
		store := w.storeWithout(t)
		checkRefuses(t, store, name, nil, cause)
		checkNames(t, store.Append(ctx, "hdfs://"+name, adding(content)), cause)
		checkNames(t, store.WriteFile(ctx, "hdfs://"+name, content[:9]), cause)
		entries, err := store.List(ctx, Join("hdfs://"+name, ".."))
		must(t, err)
		for _, entry := range entries {
			if entry.IsDraft() || entry.Path == "hdfs://"+name && entry.Size != int64(len(content)) {
				t.Errorf("the refused writes have left %v", entry)
			}
		}
	}
	t.Run("a key that the user may not have", func(t *testing.T) {
		w.order(t, "zone", "/withheld", "withheld", 128)
		w.put(t, "/withheld/file", content, block)
		checkShut(t, "/withheld/file", "encryption zone, with the key withheld")
		if _, err := store.Open(ctx, "hdfs:///withheld/file"); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
		w.checkHadoopReads(t, "/withheld/file", content)
	})

	t.Run("a KMS that wants Kerberos", func(t *testing.T) {
		keys := keytab.New()
		must(t, keys.AddEntry("HTTP/localhost", "SANDBOX.TEST", "password", time.Now(), 1,
			etypeID.AES128_CTS_HMAC_SHA1_96))
		stored, err := keys.Marshal()
		must(t, err)
		w.order(t, "secure-kms", localFile(t, stored))
		checkShut(t, "/key128/ours", "the KMS requires Kerberos")
	})

	t.Run("a KMS that is down", func(t *testing.T) {
		w.order(t, "stop-kms")
		system, inner, err := store.locateTarget(ctx, "hdfs:///key128/ours")
		must(t, err)
		_, err = system.open(ctx, inner, 0, 0, Pin{})
		checkNames(t, err, "no KMS answers")
		if !system.isTransient(err) {
			t.Errorf("a read would not try again after: %v", err)
		}
	})
}
