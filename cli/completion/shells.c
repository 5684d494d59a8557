#include "cli/completion/shells.h"

#include "cli/command.h"
#include "cli/completion/candidates.h"
#include "cli/completion/typing.h"
#include "lib/cleanup.h"

#include <string.h>

/* Bash splits words at colons and quotes nothing that it is given. So it sends the line as typed, and gets the keys
 * that would finish the last word. It can add files only when there is nothing else, so they come first. */
static const char bash_script[] =
    "# Completion of berth in bash.\n"
    "_berth() {\n"
    "    local answer keys\n"
    "    COMPREPLY=()\n"
    "    mapfile -t answer < <(\"${1/#\\~/$HOME}\" " SHELLS_QUERY " bash \"${COMP_LINE:0:COMP_POINT}\" 2>/dev/null)\n"
    "    case ${answer[0]-} in\n"
    "    directories) compopt -o dirnames ;;\n"
    "    files)\n"
    "        compopt -o default\n"
    "        compgen -f -- \"$2\" >/dev/null && return\n"
    "        ;;\n"
    "    esac\n"
    "    for keys in \"${answer[@]:1}\"; do\n"
    "        COMPREPLY+=(\"$2$keys\")\n"
    "    done\n"
    "    [[ ${COMPREPLY[0]-} != *: ]] || compopt -o nospace\n"
    "}\n"
    "complete -F _berth berth\n";

/* Zsh sends the words and gets words, which it quotes itself. A tab and help follow those from the command table. */
static const char zsh_script[] = "#compdef berth\n"
                                 "# Completion of berth in zsh.\n"
                                 "_berth() {\n"
                                 "    local line before=$compstate[nmatches]\n"
                                 "    local -a answer described names places\n"
                                 "    answer=(\"${(@f)$(\"${${(Q)words[1]}/#\\~/$HOME}\" " SHELLS_QUERY " zsh \\\n"
                                 "        \"${(@Q)words[2,CURRENT-1]}\" \"${(Q)PREFIX}\" 2>/dev/null)}\")\n"
                                 "    for line in \"${(@)answer[2,-1]}\"; do\n"
                                 "        case $line in\n"
                                 "        *$'\\t'*) described+=(\"${line/$'\\t'/:}\") ;;\n"
                                 "        *:) places+=(\"$line\") ;;\n"
                                 "        *) names+=(\"$line\") ;;\n"
                                 "        esac\n"
                                 "    done\n"
                                 "    (( $#described )) && _describe berth described\n"
                                 "    compadd -a names\n"
                                 "    compadd -S '' -a places\n"
                                 "    case $answer[1] in\n"
                                 "    files) compset -P 1 '--*='; _files ;;\n"
                                 "    directories) compset -P 1 '--*='; _files -/ ;;\n"
                                 "    esac\n"
                                 "    (( compstate[nmatches] > before ))\n"
                                 "}\n"
                                 "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then\n"
                                 "    _berth \"$@\"\n"
                                 "else\n"
                                 "    compdef _berth berth\n"
                                 "fi\n";

const char *shells_script(const char *shell)
{
    return strcmp(shell, "bash") == 0 ? bash_script : strcmp(shell, "zsh") == 0 ? zsh_script : NULL;
}

static int bash_answer(const char *line)
{
    CLEANUP(typing_clear) struct typing typing = { 0 };
    CLEANUP(candidates_clear) struct candidates candidates = { .local = "files" };
    if (typing_parse(line, &typing) < 0 || typing.word_count < 2)
        return EXIT_FAILURE;
    if (!typing.has_redirection)
        candidates_find(typing.words + 1, &candidates);

    puts(candidates.local);
    const char *word;
    const json_t *help;
    json_object_foreach (candidates.words, word, help) {
        CLEANUP(buffer_clear) struct buffer keys = { 0 };
        if (typing_continue(&typing, word + strlen(typing.words[typing.word_count - 1]), &keys) == 0)
            puts((const char *)keys.data);
    }
    return EXIT_SUCCESS;
}

static int zsh_answer(char **words)
{
    CLEANUP(candidates_clear) struct candidates candidates = { 0 };
    candidates_find(words, &candidates);

    puts(candidates.local);
    const char *word;
    const json_t *help;
    json_object_foreach (candidates.words, word, help)
        printf("%s%s%s\n", word, json_string_length(help) ? "\t" : "", json_string_value(help));
    return EXIT_SUCCESS;
}

int shells_answer(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[0], "bash") == 0)
        return bash_answer(argv[1]);
    return argc >= 2 && strcmp(argv[0], "zsh") == 0 ? zsh_answer(argv + 1) : EXIT_USAGE;
}
