#compdef PROGRAM
_PROGRAM() {
	local -a lines=("${(@f)$(command PROGRAM completion --words -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
	case $lines[1] in
	words)
		shift lines
		lines=("${(@)${(@)lines//:/\\:}/$'\t'/:}")
		_describe argument lines ;;
	files)
		compset -P 1 '--*='
		_files ;;
	program*)
		local -i program=${lines[1]#program }
		shift $program words
		(( CURRENT -= program ))
		_normal ;;
	esac
}
# From $fpath this file is the function's body. Otherwise it is being sourced.
if [[ $funcstack[1] == _PROGRAM ]]; then
	_PROGRAM "$@"
else
	compdef _PROGRAM PROGRAM
fi
