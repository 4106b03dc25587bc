# Types a line and a tab at an interactive zsh that has the functions in $1, and prints the arguments that result.
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD; ${2%% *}() { print -r \"GOT\":\"\$*\"; exit }"
zpty -w shell "$2"$'\t'
zpty -r shell said $'*GOT:*\n'
print -r -- ${${said##*GOT:}%%[$'\r\n']*}
