//! Restores the letter case of a request's header names. ureq writes them all in lower case, and
//! some servers compare them exactly. Pure.

/// Rewrites the names in whole lines of a request, and says whether its head has ended. Each of
/// `spellings` is used once; any other name is written as browsers do, like `User-Agent`.
pub fn apply_case(lines: &mut [u8], spellings: &mut Vec<String>) -> bool {
    for line in lines.split_inclusive_mut(|&byte| byte == b'\n') {
        if line == b"\r\n" {
            return true;
        }
        let end = line.iter().position(|byte| b": ".contains(byte));
        // The request line has a space first.
        let Some(colon) = end.filter(|&end| line[end] == b':') else {
            continue;
        };
        let name = &mut line[..colon];
        let spelled = spellings
            .iter()
            .position(|spelling| spelling.as_bytes().eq_ignore_ascii_case(name));
        match spelled {
            Some(at) => name.copy_from_slice(spellings.remove(at).as_bytes()),
            None => capitalize(name),
        }
    }
    false
}

fn capitalize(name: &mut [u8]) {
    for word in name.split_mut(|&byte| byte == b'-') {
        if let Some(first) = word.first_mut() {
            first.make_ascii_uppercase();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_names_in_the_head_change() {
        let mut request =
            *b"GET /a:b HTTP/1.1\r\nshopkey: a\r\nshopkey: b\r\nuser-agent: c: d\r\n\r\nbody: e";
        let mut spellings = vec!["shopKey".to_owned(), "SHOPKEY".to_owned()];
        assert!(super::apply_case(&mut request, &mut spellings));
        assert_eq!(
            &request,
            b"GET /a:b HTTP/1.1\r\nshopKey: a\r\nSHOPKEY: b\r\nUser-Agent: c: d\r\n\r\nbody: e"
        );
    }
}
