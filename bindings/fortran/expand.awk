# expand.awk - make pinalloc.f90 from pinalloc.h and the template, which are its two inputs.
#
# Lines between "@each type" or "@each rank" and "@end" are repeated for each type, or for each
# type and rank.  "@constants" stands for the header's enumerators.

BEGIN {
	type_count = split("integer(int8) integer(int16) integer(int32) integer(int64) " \
		"real(real32) real(real64) complex(real32) complex(real64) " \
		"logical(int8) logical(int16) logical(int32) logical(int64)", types, " ")
}

function emit(type, rank,    text, name, colons, bounds, dimension) {
	name = type
	gsub(/[()]/, "_", name)
	for (dimension = 1; dimension <= rank; dimension++) {
		colons = colons (dimension > 1 ? "," : "") ":"
		bounds = bounds (dimension > 1 ? ", " : "") "l(" dimension "):u(" dimension ")"
	}
	text = block
	gsub(/@TYPE@/, type, text)
	gsub(/@NAME@/, name rank, text)
	gsub(/@RANK@/, rank, text)
	gsub(/@COLONS@/, colons, text)
	gsub(/@BOUNDS@/, bounds, text)
	printf "%s", text
}

FNR == NR {
	if ($1 ~ /^PIN_(ATK|ATV|STATE)_/ && $2 == "=")
		constants = constants sprintf("  integer(c_int), parameter, public :: %s = %d\n",
			tolower($1), $3)
	next
}

$1 == "@constants" { printf "%s", constants; next }
$1 == "@each" { ranks = $2 == "rank" ? 7 : 0; block = ""; is_inside = 1; next }
$1 == "@end" {
	for (type = 1; type <= type_count; type++)
		for (rank = ranks ? 1 : 0; rank <= ranks; rank++)
			emit(types[type], rank)
	is_inside = 0
	next
}
is_inside { block = block $0 "\n"; next }
{ print }
