# roff.awk - turn the Markdown that the manual uses into a manual page.
# Usage: awk -v title=pinalloc -v section=1 -v date=... -v version=... -f roff.awk FILE...
#
# With one file, its ## headings are the sections, and the sentence before them is the summary.
# With several, each file's # heading is a section, and -v summary=... is needed.

function replace(text, from, to,    done, at) {
	while ((at = index(text, from)) > 0) {
		done = done substr(text, 1, at - 1) to
		text = substr(text, at + length(from))
	}
	return done text
}

function escaped(text) {
	return replace(text, "\\", "\\e")
}

# As typed, so that it can be pasted into a shell.
function literal(text) {
	text = replace(replace(escaped(text), "-", "\\-"), "'", "\\(aq")
	return replace(replace(replace(text, "`", "\\(ga"), "~", "\\(ti"), "^", "\\(ha")
}

function styled(text,    done, span) {
	while (match(text, /`[^`]+`|\*\*[^*]+\*\*|\*[^* ][^*]*\*|\[[^]]+\]\([^)]+\)|\\[][*_`<>|]/)) {
		done = done escaped(substr(text, 1, RSTART - 1))
		span = substr(text, RSTART, RLENGTH)
		text = substr(text, RSTART + RLENGTH)
		if (span ~ /^`/)
			done = done "\\fB" literal(substr(span, 2, length(span) - 2)) "\\fR"
		else if (span ~ /^\*\*/)
			done = done "\\fB" styled(substr(span, 3, length(span) - 4)) "\\fR"
		else if (span ~ /^\*/)
			done = done "\\fI" styled(substr(span, 2, length(span) - 2)) "\\fR"
		else if (span ~ /^\\/)
			done = done substr(span, 2)
		else
			done = done link(span)
	}
	return done escaped(text)
}

function link(span,    middle, label, target) {
	middle = index(span, "](")
	label = substr(span, 2, middle - 2)
	target = substr(span, middle + 2, length(span) - middle - 2)
	sub(/#.*/, "", target)
	if (target == "" || index(label, target))
		return styled(label)
	return styled(label) " (\\fI" literal(target) "\\fR)"
}

# A line that starts with a dot or a quote would be a request.
function put(line) {
	print (line ~ /^[.']/ ? "\\&" : "") line
}

function put_name(text) {
	print ".SH NAME\n" title " \\- " escaped(text)
}

function heading(macro, text) {
	flush()
	gsub(/[`"]/, "", text)
	print macro " \"" literal(macro == ".SH" ? toupper(text) : text) "\""
	after_heading = in_section = 1
}

function begin_block(macro) {
	if (macro != ".PP" || !after_heading)
		print macro
	after_heading = 0
}

# Text is gathered by the paragraph, because a span may cross a line.
function flush(    text) {
	if (pending == "")
		return
	text = pending
	pending = ""
	if (in_section) {
		begin_block(pending_macro)
		put(styled(text))
	} else {
		sub(/\.$/, "", text)
		put_name(tolower(substr(text, 1, 1)) substr(text, 2))
	}
}

function begin_text(macro, text) {
	flush()
	pending_macro = macro
	pending = text
}

function split_row(row, cells,    count, i) {
	row = replace(row, "\\|", "\001")
	gsub(/^ *\| *| *\|? *$/, "", row)
	count = split(row, cells, / *\| */)
	for (i = 1; i <= count; i++)
		cells[i] = replace(cells[i], "\001", "|")
	return count
}

# A terminal is too narrow for a table, so each row becomes a tagged paragraph.
function table_row(row,    cells, count, i, lines) {
	count = split_row(row, cells)
	begin_block(".TP")
	put(cells[1] == "" ? "\\&" : styled(cells[1] ~ /[`*]/ ? cells[1] : "**" cells[1] "**"))
	for (i = 2; i <= count; i++) {
		if (cells[i] == "")
			continue
		if (lines++)
			print ".br"
		put((columns > 2 && column[i] != "" ? styled(column[i]) ": " : "") styled(cells[i]))
	}
}

BEGIN {
	printf ".TH %s %s %s \"pinalloc %s\" \"pinalloc manual\"\n", toupper(title), section, date, version
	print ".nr HY 0\n.nh\n.ad l"
	if (summary != "")
		put_name(summary)
	section_depth = ARGC > 2 ? 1 : 2
}

FNR == 1 { flush(); in_code = columns = 0 }

/^ *```/ {
	flush()
	if (in_code) {
		print ".EE"
	} else {
		begin_block(".PP")
		print ".EX"
	}
	in_code = !in_code
	next
}
in_code { put(replace(literal($0), "\t", "        ")); next }

/^\|/ {
	flush()
	if (!columns)
		columns = split_row($0, column)
	else if (!/^[-|: ]+$/)
		table_row($0)
	next
}
{ columns = 0 }

/^#+ / {
	depth = length($1)
	sub(/^#+ +/, "")
	if (depth >= section_depth)
		heading(depth == section_depth ? ".SH" : ".SS", $0)
	next
}

/^ *$/ || /^!\[/ { flush(); next }

{ gsub(/^[ \t]+|[ \t]+$/, "") }
/^[-*] / { begin_text(".IP \\(bu 3", substr($0, 3)); next }
/^[0-9]+\. / && (pending == "" || pending_macro != ".PP") {
	begin_text(".IP " $1 " 4", substr($0, length($1) + 2))
	next
}
pending == "" { begin_text(".PP", $0); next }
{ pending = pending " " $0 }

END { flush() }
