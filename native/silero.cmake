# Puts Silero's voice activity network, and its licence, beside the module. They come from its
# makers' own wheel, which cannot be a dependency because it requires PyTorch.
set(WAKEFUL_SILERO_WHEEL "$ENV{WAKEFUL_SILERO_WHEEL}" CACHE FILEPATH "A copy, to build offline")
set(name silero_vad-6.2.0-py3-none-any.whl)
set(url https://files.pythonhosted.org/packages/9e/76/12cbd574562511a8914731436b6c584112186bb6bf149e9f952af4940146/${name})
set(sha256 8a31f1e58e73cdc20820d842f757e678e0ae1b0ee1cb7b8aa50f20f8fd7f7638)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/silero)

set(wheel ${folder}/${name})
if(WAKEFUL_SILERO_WHEEL)
  set(wheel ${WAKEFUL_SILERO_WHEEL})
endif()
foreach(attempt RANGE 3)
  if(EXISTS ${wheel})
    file(SHA256 ${wheel} found)
  endif()
  if(found STREQUAL sha256 OR WAKEFUL_SILERO_WHEEL OR attempt EQUAL 3)
    break()
  endif()
  file(DOWNLOAD ${url} ${wheel} INACTIVITY_TIMEOUT 120 STATUS status)
endforeach()
if(NOT found STREQUAL sha256)
  message(FATAL_ERROR "${wheel} is missing or damaged (${status}). Fetch it with "
    "`pip download --no-deps silero-vad==6.2.0`, and give its whole path in WAKEFUL_SILERO_WHEEL.")
endif()

file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder})
install(FILES ${folder}/silero_vad/data/silero_vad.jit DESTINATION wakeful)
install(FILES ${folder}/silero_vad-6.2.0.dist-info/licenses/LICENSE
        DESTINATION wakeful RENAME silero_vad.LICENSE)
