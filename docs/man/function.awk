# function.awk - write one function's manual page, in Markdown, from pinalloc.h.
# Usage: awk -v name=pin_alloc -f function.awk pinalloc.h

# The header's second paragraph says what holds for every function.
!past_opening {
	if ($0 == " *")
		paragraph++
	else if (paragraph == 1)
		conventions = conventions substr($0, 4) "\n"
	past_opening = /\*\/$/
	next
}

/^typedef / { in_type = 1; type = "" }
in_type {
	type = type $0 "\n"
	if (/^(typedef|}).*;$/) {
		match(type, /pin_[a-z_]+_t(;\n$|\)\()/)
		type_name[++types] = substr(type, RSTART, RLENGTH - 2)
		type_text[types] = type
		in_type = 0
	}
	next
}

index($0, " * " name " - ") == 1 {
	summary = substr($0, length(" * " name " - ") + 1)
	part = "Description"
	next
}
part == "" { next }
$0 == " */" { part = "prototype"; next }

part == "prototype" {
	sub(/^PIN_EXPORT /, "")
	sub(/^[ \t]+/, " ")
	prototype = prototype $0
	if (/;$/)
		exit
	next
}

{
	line = substr($0, 4)
	if (sub(/^Return: /, "", line)) {
		part = "Return value"
		line = toupper(substr(line, 1, 1)) substr(line, 2)
	} else if (line == "Errors:") {
		part = "Errors"
		next
	} else if (part == "Errors" && match(line, /^E[A-Z]+: /)) {
		line = "| " substr(line, 1, RLENGTH - 2) " | " substr(line, RLENGTH + 1)
	} else if (part == "Errors") {
		sub(/\n$/, " ", text[part])
	}
	text[part] = text[part] line "\n"
}

# Sets functions, constants and variables in bold, and notes the functions for "See also".
function mark(prose,    done, word) {
	while (match(prose, /pin_[a-z_]+\(\)|PIN(ALLOC)?_[A-Z_]+/)) {
		word = substr(prose, RSTART, RLENGTH)
		done = done substr(prose, 1, RSTART - 1)
		prose = substr(prose, RSTART + RLENGTH)
		if (sub(/\(\)$/, "", word)) {
			if (word != name && !index(related, "`" word "`"))
				related = related "`" word "`(3), "
			done = done "`" word "`(3)"
		} else {
			done = done "`" word "`"
		}
	}
	return done prose
}

# Breaks a long prototype after a comma.
function wrapped(declaration,    pieces, count, i, row, rows) {
	count = split(declaration, pieces, ", ")
	row = pieces[1]
	for (i = 2; i <= count; i++) {
		if (length(row pieces[i]) > 68) {
			rows = rows row ",\n"
			row = "        " pieces[i]
		} else {
			row = row ", " pieces[i]
		}
	}
	return rows row
}

# The types in the prototype and those inside them, which the header defines earlier.
function used_types(    i, used) {
	for (i = types; i > 0; i--)
		if (index(prototype used, type_name[i]) && type_text[i] !~ /^typedef struct [^{]*$/)
			used = type_text[i] (used == "" ? "" : "\n") used
	return used
}

function section(title, body) {
	if (body ~ /[^\n]/)
		printf "## %s\n\n%s\n", title, body
}

END {
	if (!index(prototype, name "(")) {
		print FILENAME ": " name " has no two-star comment above its prototype" > "/dev/stderr"
		exit 1
	}
	print summary "\n"
	section("Synopsis", "```\n#include <pinalloc.h>\n\n" wrapped(prototype) "\n```\n\n" \
		"Compile and link with `pkg-config --cflags --libs pinalloc`.\n")
	section("Description", mark(text["Description"]))
	if (used_types() != "")
		section("Types", "```\n" used_types() "```\n")
	section("Return value", mark(text["Return value"]))
	if ("Errors" in text)
		section("Errors", "| Error | Cause\n|-|-\n" mark(text["Errors"]))
	section("Notes", mark(conventions))
	section("See also", "`pinalloc`(1), " related "`pinalloc`(7)\n")
}
