//! Fits demangled names, which can run to thousands of characters, on one line.

use std::ops::Range;

/// Lists of this depth and deeper fold in one step.
const DEEPEST_STEP: usize = 4;
/// A list up to this long is not worth folding.
const SHORT_LIST: usize = 8;

/// The ranges of two texts that are left when their common start and end are taken off.
pub fn common_ends(left: &str, right: &str) -> [Range<usize>; 2] {
    let same = |(one, other): &(char, char)| one == other;
    let width = |(character, _): (char, char)| character.len_utf8();
    let start: usize = left.chars().zip(right.chars()).take_while(same).map(width).sum();
    let tails = left[start..].chars().rev().zip(right[start..].chars().rev());
    let end: usize = tails.take_while(same).map(width).sum();
    [start..left.len() - end, start..right.len() - end]
}

/// At most about `width` characters.
pub fn shorten(text: &str, width: usize) -> String {
    shorten_around(text, 0..0, width).0
}

/// As [`shorten`], but texts that would come out alike each show where they part from the most similar.
pub fn shorten_apart(texts: &[String], width: usize) -> Vec<String> {
    let short: Vec<String> = texts.iter().map(|text| shorten(text, width)).collect();
    let told_apart = |(text, own): (&String, &String)| {
        if text == own {
            return own.clone();
        }
        let alike = texts.iter().zip(&short).filter(|(other, theirs)| *theirs == own && *other != text);
        match alike.map(|(other, _)| common_ends(text, other)[0].start).max() {
            Some(start) => shorten_around(text, start..start, width).0,
            None => own.clone(),
        }
    };
    texts.iter().zip(&short).map(told_apart).collect()
}

/// For a qualified name without brackets, whose end says the most.
pub fn shorten_front(text: &str, width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.into();
    }
    let head = width / 4;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - (width - head - 1))).collect()
}

/// At most about `width` characters that keep `focus` in view, and the column where it starts.
/// Bracketed lists away from the focus fold first, the deepest before the others.
pub fn shorten_around(text: &str, focus: Range<usize>, width: usize) -> (String, usize) {
    let lists = lists(text, &focus);
    let deepest = lists.iter().map(|(depth, _)| *depth).max().unwrap_or(0).min(DEEPEST_STEP);
    // After the lists of each depth come the parameters, and last the template arguments.
    let steps = [(usize::MAX, false)].into_iter().chain((1..=deepest).rev().map(|depth| (depth, true)));
    let mut folded = (Vec::new(), 0);
    for (depth, angles_too) in steps.chain([(0, false), (0, true)]) {
        let folds = lists.iter().filter(|(at, inside)| {
            *at > depth || (*at == depth && (angles_too || text[..inside.start].ends_with('(')))
        });
        let candidate = fold(text, folds.map(|(_, inside)| inside), focus.start);
        // With no focus, the start of the template arguments says more than `<…>`.
        if depth == 0 && angles_too && focus.end == 0 {
            break;
        }
        folded = candidate;
        if folded.0.len() <= width {
            break;
        }
    }
    clip(&folded.0, folded.1, width)
}

/// The insides of the bracket pairs that do not touch the focus, by start, each with its depth.
fn lists(text: &str, focus: &Range<usize>) -> Vec<(usize, Range<usize>)> {
    let (mut open, mut lists) = (Vec::new(), Vec::new());
    for (at, character) in text.char_indices() {
        match (character, open.last()) {
            ('<' | '(', _) => open.push((character, at + 1)),
            ('>', Some(&('<', start))) | (')', Some(&('(', start))) => {
                open.pop();
                let apart = at < focus.start || start > focus.end;
                if apart && at - start > SHORT_LIST && !text[start..].starts_with("anonymous namespace") {
                    lists.push((open.len(), start..at));
                }
            }
            _ => {}
        }
    }
    lists.sort_by_key(|(_, inside)| inside.start);
    lists
}

fn fold<'a>(text: &str, folds: impl Iterator<Item = &'a Range<usize>>, focus: usize) -> (Vec<char>, usize) {
    let (mut out, mut done, mut column) = (Vec::new(), 0, 0);
    for inside in folds.cloned().chain(std::iter::once(text.len()..text.len())) {
        if inside.start < done {
            continue;
        }
        if (done..=inside.start).contains(&focus) {
            column = out.len() + text[done..focus].chars().count();
        }
        out.extend(text[done..inside.start].chars());
        out.extend((!inside.is_empty()).then_some('…'));
        done = inside.end;
    }
    (out, column)
}

/// Keeps the function's own name and a window around `column`.
fn clip(text: &[char], column: usize, width: usize) -> (String, usize) {
    let (head, lead) = (width / 3, width / 4);
    let (mut kept, mut column) = (text.to_vec(), column);
    if text.len() > width && column > head + lead + 1 {
        let hidden_end = column - lead;
        kept.splice(head..hidden_end, ['…']);
        // Long namespaces would fill the head alone.
        let arguments = text[..hidden_end].iter().position(|character| *character == '<');
        if let Some(bracket) = arguments.filter(|bracket| *bracket >= head) {
            kept[..head].copy_from_slice(&text[bracket + 1 - head..=bracket]);
            kept[0] = '…';
        }
        column = head + 1 + lead;
    }
    if kept.len() > width {
        kept.truncate(width - 1);
        kept.push('…');
    }
    (kept.into_iter().collect(), column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_focus_stays_in_view_at_the_column_given() {
        let filler = "pair<some::long_name, other::long_name>, ".repeat(30);
        for before in [0, 1, 41, 400, filler.len()] {
            let text =
                format!("ns::kernel<{}4242, {filler}int>(float const*, int*)", &filler[..before / 41 * 41]);
            let start = text.find("4242").unwrap();
            let (short, column) = shorten_around(&text, start..start + 4, 80);
            assert!(short.chars().count() <= 80 && short.starts_with("ns::kernel<"), "{short}");
            assert_eq!(short.chars().skip(column).take(4).collect::<String>(), "4242");
        }
    }

    #[test]
    fn names_that_differ_only_deep_inside_do_not_come_out_alike() {
        let filler = "pair<some::long_name, other::long_name>, ".repeat(10);
        let name = |first: &str, last: &str| format!("run<op<{first}, {filler}cast<{last}>>, int>(int*)");
        let names = [name("add", "float"), name("add", "double"), name("max", "float"), "other()".into()];
        assert_eq!(shorten(&names[0], 60), shorten(&names[1], 60));
        let short = shorten_apart(&names, 60);
        for (text, part) in short.iter().zip(["cast<float>", "cast<double>", "op<max", "other()"]) {
            assert!(text.contains(part) && text.chars().count() <= 60, "{text}");
        }
    }

    #[test]
    fn long_namespaces_give_way_to_the_kernels_name() {
        let text =
            format!("library::(anonymous namespace)::detail::rotate<{}4242>(int*)", "int, ".repeat(30));
        let start = text.find("4242").unwrap();
        assert!(shorten_around(&text, start..start + 4, 60).0.starts_with("…e)::detail::rotate<…"));
    }

    #[test]
    fn parameters_fold_before_template_arguments() {
        assert_eq!(shorten("fold<float, 4, 256>(float const*, bool const*)", 30), "fold<float, 4, 256>(…)");
        assert_eq!(shorten("fold<4>(int*)", 30), "fold<4>(int*)");
        assert_eq!(shorten_front("cub::V_300500_SM_500_520::sort", 16), "cub:…0_520::sort");
    }
}
