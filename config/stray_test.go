package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gatehouse/gatehouse/config"
)

func TestStrayCharactersAreReportedOnceALine(t *testing.T) {
	line := "a = b" + strings.Repeat("§", 500) + "\n"
	for lines, want := range map[int]int{1: 1, 3: 3, 100: 20} {
		if _, diags := config.Parse("g.hcl", []byte(strings.Repeat(line, lines))); len(diags) != want {
			t.Errorf("%d lines gave %d errors, want %d", lines, len(diags), want)
		}
	}
}

// The errors are found in another order than they are shown.
func TestOnlyErrorsThatAreShownQuoteTheirLine(t *testing.T) {
	var text strings.Builder
	for i := range 150 {
		fmt.Fprintf(&text, "unknown%d = 1\n", i)
	}
	_, diags := config.Load("g.hcl", config.Options{Source: config.Files{"g.hcl": text.String()}})
	quoted := slices.DeleteFunc(slices.Clone(diags), func(d config.Diagnostic) bool { return d.Line == "" })
	if report := diags.Error(); len(diags) < 150 || len(quoted) > 100 || strings.Count(report, " | unknown") != strings.Count(report, `"unknown`) {
		t.Errorf("%d of %d errors quote their line:\n%s", len(quoted), len(diags), report)
	}
}
