package effect

import (
	"fmt"
	"testing"
)

// BenchmarkLabel labels scripts of two sizes, whose cost should differ no more than they do.
func BenchmarkLabel(b *testing.B) {
	label := scratch(b)
	for name, line := range map[string]string{"commands": "grep -n x%d f%d | sort > /dev/null\n", "code": "x%d = open('f%d.txt').read()\n", "document": "line %d of %d\n"} {
		for _, n := range []int{300, 3000} {
			text := numbered(line, n)
			if program := map[string]string{"code": "python3", "document": "cat > a.md"}[name]; program != "" {
				text = program + " <<'E'\n" + text + "E"
			}
			b.Run(fmt.Sprint(name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					label(text, true)
				}
			})
		}
	}
}
