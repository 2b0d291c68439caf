package record

import (
	"path/filepath"
	"strings"

	"countersign/internal/wordlist"
)

// What a rebuild or a reinstall brings back, going by names.

// isDependencies reports whether dir holds only what a tool fetched or cached, even if a file in it
// is named like a key or a database.
func isDependencies(dir string) bool {
	switch name := filepath.Base(dir); name {
	case "env", ".env", "venv":
		return exists(filepath.Join(dir, "pyvenv.cfg"))
	case "vendor":
		return exists(filepath.Join(dir, "modules.txt")) || exists(filepath.Join(dir, "autoload.php")) || exists(filepath.Join(dir, "bundle"))
	default:
		return strings.HasSuffix(name, ".egg-info") || wordlist.Has(`node_modules bower_components .pnpm-store __pycache__ .venv .tox .nox
			.pytest_cache .mypy_cache .ruff_cache .hypothesis .gradle .next .nuxt .svelte-kit .turbo .parcel-cache .angular .vite
			.nyc_output .dart_tool .terraform .terragrunt-cache .zig-cache .stack-work Pods DerivedData`, name)

	}
}

func isBuild(name string) bool {
	return wordlist.Has("dist build _build .build out .output target obj coverage htmlcov .cache _site storybook-static zig-out", name) ||
		strings.HasPrefix(name, "cmake-build-")
}

// isLitter reports whether a file is one that tools leave behind.
func isLitter(name string) bool {
	return wordlist.Has(".DS_Store Thumbs.db .coverage .eslintcache", name) || wordlist.Has(".pyc .pyo .tsbuildinfo", filepath.Ext(name))
}

// isPrecious reports whether a file is a setting, a key or a store of data, which no rebuild makes.
func isPrecious(name string) bool {
	name = strings.ToLower(name)
	if wordlist.Has(".example .sample .template .log", filepath.Ext(name)) {
		return false
	}
	return strings.HasPrefix(name, ".env") || strings.Contains(name, ".tfstate") || strings.Contains(name, ".local.") ||
		wordlist.Has(".npmrc .netrc .pgpass .pypirc .dev.vars id_rsa id_ecdsa id_ed25519 kubeconfig local_settings.py local.properties wp-config.php database.yml pg_version", name) ||
		wordlist.Has(`.env .local .pem .key .p8 .p12 .pfx .jks .keystore .gpg .kdbx .tfvars .db .sqlite .sqlite3 .duckdb
			.rdb .mdb .ibd .dump .ckpt .safetensors`, filepath.Ext(name)) ||
		wordlist.Has(".json .yml .yaml .toml", filepath.Ext(name)) &&
			(strings.HasPrefix(name, "secret") || strings.HasPrefix(name, "credential") || strings.HasPrefix(name, "service-account"))
}

// isDocument reports whether a file is of a kind that people write by hand, such as notes.
func isDocument(name string) bool {
	return wordlist.Has(".md .org .ipynb .sql .patch .docx .xlsx .pptx .odt .ods .psd .drawio", strings.ToLower(filepath.Ext(name)))
}

// isCache reports whether file is a database that a build keeps for itself.
func isCache(file, top string) bool {
	return !strings.HasPrefix(filepath.Base(file), ".env") && below(top, file, func(dir string) bool {
		return wordlist.Has(".cache cache .build", filepath.Base(dir))
	})
}

// belowData reports whether an ignored file is among what people or a running program put there.
func belowData(top, file string) bool {
	return !belowBuild(top, file) && filepath.Ext(file) != ".log" && below(top, filepath.Dir(file), func(dir string) bool {
		return wordlist.Has("data .data pgdata datasets uploads media backup backups dumps secrets .secrets notes private", filepath.Base(dir))
	})
}

func belowDependencies(top, path string) bool { return below(top, path, isDependencies) }

func belowBuild(top, path string) bool {
	return below(top, path, func(dir string) bool { return isBuild(filepath.Base(dir)) && isDir(dir) || isDependencies(dir) })
}

// below reports whether path, or a folder between it and top, is of some sort.
func below(top, path string, sort func(string) bool) bool {
	for ; len(path) > len(top) && path != filepath.Dir(path); path = filepath.Dir(path) {
		if sort(path) {
			return true
		}
	}
	return false
}
