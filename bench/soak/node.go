package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/testenv"
)

// A node is one gateway, and its metrics as they were each second.
type node struct {
	addr, admin string
	samples     []map[string]float64
}

func (s *soak) startNode(binary string) *node {
	n := &node{addr: testenv.Addr(s.t), admin: testenv.Addr(s.t)}
	process := testenv.Start(s.t, exec.Command(binary, "proxy", "--config", s.rules, "--store", "redis://"+s.link.Addr(),
		"--upstream", "http://"+s.upstream.addr, "--listen", n.addr, "--admin", n.admin))
	process.WaitListening(n.addr)
	process.WaitListening(n.admin)
	return n
}

func (n *node) isCaughtUp() bool { return testenv.IsCaughtUp("http://" + n.admin) }

// A report is what the admin API says of a key.
type report struct {
	Usage []struct {
		Limit string
		Used  int
	}
}

// manage calls the admin API about a client, with any further fields.
func (n *node) manage(verb, client string, fields map[string]string) (r report, err error) {
	all := map[string]string{"value": client}
	maps.Copy(all, fields)
	body, _ := json.Marshal(all) // text always can be
	response, err := http.Post("http://"+n.admin+"/v1/keys/"+verb, "application/json", bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return r, fmt.Errorf("%s %s: %s", verb, client, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&r)
	return r, err
}

// used returns what a report shows under the limit whose text has the given part.
func (r report) used(limit string) int {
	for _, u := range r.Usage {
		if strings.Contains(u.Limit, limit) {
			return u.Used
		}
	}
	return 0
}

func (s *soak) watch(ctx context.Context) {
	for clock.Sleep(ctx, time.Second) == nil {
		for _, n := range s.nodes {
			n.samples = append(n.samples, testenv.Metrics("http://"+n.admin))
		}
	}
}

// checkNodes compares the last quarter of the run with the second, by when everything has warmed up.
func (s *soak) checkNodes() {
	for i, n := range s.nodes {
		quarter := len(n.samples) / 4
		for _, name := range []string{"go_goroutines", "process_resident_memory_bytes", "process_open_fds"} {
			early, late := median(n.samples[quarter:2*quarter], name), median(n.samples[3*quarter:], name)
			fmt.Printf("node %d: %s %.0f, then %.0f\n", i, name, early, late)
			if late == 0 || late > 1.2*early {
				s.t.Errorf("node %d: %s is not flat", i, name)
			}
		}
		last := n.samples[len(n.samples)-1]
		fmt.Printf("node %d: %.0f nodes seen, %.0f outages, %.0f losses of data, %.0f calls failed, %.0f notes dropped\n", i, last["weir_store_nodes"],
			last["weir_store_outages_total"], last["weir_store_data_losses_total"], last["weir_store_errors_total"], last["weir_store_dropped_total"])
		applied := int(last[`weir_reloads_total{result="applied"}`])
		if applied < s.edits-2 {
			s.t.Errorf("node %d applied %d of %d edits", i, applied, s.edits-1)
		}
	}
}

func median(samples []map[string]float64, name string) float64 {
	values := make([]float64, len(samples))
	for i, sample := range samples {
		values[i] = sample[name]
	}
	slices.Sort(values)
	return values[len(values)/2]
}
