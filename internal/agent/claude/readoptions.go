package claude

// optionList is the options with which a command still counts as read-only.
type optionList struct {
	short  string // letters that take no value
	valued string // letters that take one, as the next word
	long   string // names, ending in = if they take a value
}

// readOnlyOptions returns the list for a command that the agent admits with some options only.
func readOnlyOptions(command string) (optionList, bool) {
	switch command {
	case "base64":
		return optionList{"dhiD", "bw", "decode help ignore-garbage version wrap="}, true
	case "date":
		return optionList{"uIR", "dr",
			"date= debug help iso-8601= reference= rfc-3339= rfc-email universal utc version"}, true
	case "docker inspect":
		return optionList{"s", "f", "format= size type="}, true
	case "docker logs":
		return optionList{"ft", "n", "details follow since= tail= timestamps until="}, true
	case "fd", "fdfind":
		return optionList{"aghipqsHILV01", "cdejotEFS",
			"absolute-path color= exclude= extension= follow full-path glob hidden ignore-case max-depth= " +
				"no-ignore size= type="}, true
	case "file":
		return optionList{"bchiklnprsvL0", "F",
			"apple brief dereference exclude-quiet= exclude= help keep-going list mime mime-encoding mime-type " +
				"no-buffer no-dereference preserve-date print0 raw separator= special-files version"}, true
	case "git blame":
		return optionList{"eflnpstwCM", "L",
			"abbrev= ignore-rev= ignore-revs-file= incremental line-porcelain porcelain root score-debug " +
				"show-email show-name show-number show-stats"}, true
	case "git branch":
		return optionList{"ailrv", "",
			"abbrev= all color column contains= ignore-case list merged no-contains= no-merged points-at= remotes " +
				"show-current sort= verbose"}, true
	case "git cat-file":
		return optionList{"epst", "", "batch-check"}, true
	case "git config --get":
		return optionList{"z", "",
			"bool bool-or-int default= expiry-date global int local name-only null path show-origin show-scope " +
				"system type= worktree"}, true
	case "git describe":
		return optionList{"", "",
			"abbrev= always broken candidates= contains dirty exact-match exclude= long match= tags"}, true
	case "git diff":
		return optionList{"lpsuBCDMR", "GOS",
			"abbrev= binary break-rewrites cached check color color-words diff-algorithm= diff-filter= dirstat " +
				"exit-code find-copies find-copies-harder find-renames full-index function-context histogram " +
				"ignore-all-space ignore-blank-lines ignore-space-at-eol ignore-space-change inter-hunk-context= " +
				"irreversible-delete minimal name-only name-status no-color no-ext-diff no-index no-renames numstat " +
				"patch-with-stat patience pickaxe-all pickaxe-regex quiet relative= shortstat staged stat summary " +
				"word-diff word-diff-regex= ws-error-highlight="}, true
	case "git for-each-ref":
		return optionList{"", "", "contains= count= format= merged= no-contains= no-merged= points-at= sort="}, true
	case "git grep":
		return optionList{"chilnoqvwEFGHLP", "eABC",
			"after-context= and basic-regexp before-context= break cached color context= count extended-regexp " +
				"files-with-matches files-without-match fixed-strings full-name heading ignore-case invert-match " +
				"line-number max-depth= no-index not only-matching or perl-regexp quiet recurse-submodules threads= " +
				"untracked word-regexp"}, true
	case "git log":
		return optionList{"ps", "nGS",
			"abbrev-commit after= all ancestry-path author= before= branches cherry-pick color committer= " +
				"date-order date= decorate diff-filter= first-parent follow full-history graph grep= left-right " +
				"max-count= merges name-only name-status no-color no-decorate no-ext-diff no-merges no-patch numstat " +
				"oneline patch pickaxe-all pickaxe-regex relative-date remotes reverse shortstat since= skip= source " +
				"stat tags topo-order until= walk-reflogs format= pretty="}, true
	case "git ls-files":
		return optionList{"cdfikmostuvz", "xX",
			"abbrev= cached debug deleted directory eol error-unmatch exclude-from= exclude-per-directory= " +
				"exclude-standard exclude= full-name ignored killed modified others recurse-submodules stage unmerged"}, true
	case "git ls-remote":
		return optionList{"hqt", "", "exit-code get-url heads quiet refs sort= symref tags"}, true
	case "git merge-base":
		return optionList{"", "", "all fork-point independent is-ancestor octopus"}, true
	case "git reflog":
		return optionList{"", "n",
			"after= all author= before= branches committer= date= decorate graph grep= max-count= no-decorate " +
				"oneline relative-date remotes since= tags until="}, true
	case "git remote":
		return optionList{"v", "", "verbose"}, true
	case "git remote show":
		return optionList{"n", "", ""}, true
	case "git rev-list":
		return optionList{"", "n",
			"abbrev-commit abbrev= after= all ancestry-path author= before= branches committer= count " +
				"first-parent full-history graph grep= max-count= merges no-merges oneline remotes reverse since= " +
				"skip= source tags until= walk-reflogs"}, true
	case "git rev-parse":
		return optionList{"", "",
			"abbrev-ref absolute-git-dir git-common-dir git-dir is-bare-repository is-inside-git-dir " +
				"is-inside-work-tree is-shallow-repository short= show-cdup show-prefix show-toplevel symbolic " +
				"symbolic-full-name verify"}, true
	case "git shortlog":
		return optionList{"cens", "", "committer email group= numbered summary"}, true
	case "git show":
		return optionList{"mps", "",
			"abbrev-commit color color-words date= decorate diff-filter= first-parent graph name-only name-status " +
				"no-color no-decorate no-ext-diff no-patch numstat oneline patch quiet raw relative-date shortstat " +
				"stat word-diff format= pretty="}, true
	case "git stash list":
		return optionList{"", "n",
			"all branches date= decorate graph max-count= no-decorate oneline relative-date remotes tags"}, true
	case "git stash show":
		return optionList{"p", "",
			"abbrev= color diff-filter= name-only name-status no-color no-ext-diff no-patch numstat patch " +
				"shortstat stat word-diff"}, true
	case "git status":
		return optionList{"bsv", "uM",
			"ahead-behind branch column find-renames= ignore-submodules= ignored long no-renames porcelain " +
				"renames short untracked-files= verbose"}, true
	case "git tag":
		return optionList{"il", "n",
			"column contains= format= ignore-case list merged= no-column no-contains= no-merged= points-at= sort="}, true
	case "git worktree list":
		return optionList{"v", "", "expire= porcelain verbose"}, true
	case "grep", "egrep", "fgrep":
		return optionList{"abchilnoqrsuvwxzEFGHILPRTUVZ", "defmABCD",
			"after-context= basic-regexp before-context= binary binary-files= byte-offset color= colour= context= " +
				"count dereference-recursive devices= directories= exclude-dir= exclude-from= exclude= " +
				"extended-regexp file= files-with-matches files-without-match fixed-strings group-separator= help " +
				"ignore-case include= initial-tab invert-match label= line-buffered line-number line-regexp " +
				"max-count= no-filename no-group-separator no-ignore-case no-messages null null-data only-matching " +
				"perl-regexp quiet recursive regexp= silent text version with-filename word-regexp"}, true
	case "help":
		return optionList{"d", "", ""}, true
	case "hostname":
		return optionList{"adfhisvAIV", "",
			"alias all-fqdns all-ip-addresses domain fqdn help ip-address long short version"}, true
	case "lsof":
		return optionList{"abghilnorstvxCEFHKLNOPQRSTUVX", "cdekpuA", ""}, true
	case "man":
		return optionList{"adfhkw", "sS", "all apropos whatis"}, true
	case "netstat":
		return optionList{"agilmnrsvL", "fI", ""}, true
	case "pgrep":
		return optionList{"acfilnorvwxLV", "dgstuFGOPU",
			"count delimiter= euid= exact full group= help ignore-case inverse lightweight list-full list-name " +
				"logpidfile newest ns= nslist= older= oldest parent= pgroup= pidfile= runstates= session= terminal= " +
				"uid= version"}, true
	case "ps":
		return optionList{"acdefjlmwyAFHLNTV", "gnpqstuCGU", "forest help no-headers pid= sort="}, true
	case "rg":
		return optionList{"achilnoquvwFHLS", "defgmtABCT",
			"after-context= before-context= color= column context= count debug files-with-matches " +
				"files-without-match fixed-strings follow glob= heading help hidden ignore-case invert-match json " +
				"line-number max-count= max-depth= no-heading no-ignore only-matching quiet regexp= smart-case stats " +
				"text type-list type-not= type= version word-regexp"}, true
	case "sha256sum", "sha1sum", "md5sum":
		return optionList{"bctwz", "",
			"binary check help ignore-missing quiet status strict tag text version warn zero"}, true
	case "sort":
		return optionList{"bcdfghimnrsuzCMRV", "ktS",
			"batch-size= buffer-size= check dictionary-order field-separator= general-numeric-sort help " +
				"human-numeric-sort ignore-case ignore-leading-blanks ignore-nonprinting key= merge month-sort " +
				"numeric-sort parallel= random-sort reverse sort= stable unique version version-sort zero-terminated"}, true
	case "ss":
		return optionList{"abdehilmnopstuwxzEHMOSVZ046", "fA",
			"all bpf cgroup context contexts dccp events extended help inet-sockopt info ipv4 ipv6 listening " +
				"memory mptcp no-header numeric oneline options packet processes raw sctp summary tcp tipc tipcinfo " +
				"tos udp unix version vsock"}, true
	case "tput":
		return optionList{"xV", "T", ""}, true
	case "tree":
		return optionList{"acdfghilnpqrstuvxACDFJNQSUX", "HILPT",
			"charset= device dirsfirst du fflinks filelimit= filesfirst fromfile gitfile= gitignore help hintro= " +
				"houtro= ignore-case info infofile= inodes matchdirs metafirst nolinks noreport prune si sort= " +
				"timefmt= version"}, true
	case "xargs":
		return optionList{"rtx0", "dnLP", ""}, true
	}
	return optionList{}, false
}
