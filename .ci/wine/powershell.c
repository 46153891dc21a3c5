/* Wine's PowerShell does nothing. This one starts the script's last statement as a program, which is enough to
 * test job objects and pipes, though not PowerShell. */
#include <windows.h>

int wmain(int count, wchar_t **arguments) {
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    DWORD code = 1;
    wchar_t *separator = wcsrchr(arguments[count - 1], L';');
    if (separator && CreateProcessW(NULL, separator + 2, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &code);
    }
    return (int)code;
}
